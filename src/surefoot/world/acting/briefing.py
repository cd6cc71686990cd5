"""A world as text: its briefing for a planner, and its actions as lines of a plan."""

from dataclasses import dataclass

from surefoot.errors import SurefootError
from surefoot.models.prompting import prompt
from surefoot.tools.catalog import Catalog
from surefoot.world.actions import Action
from surefoot.world.api import World
from surefoot.world.state import State


@dataclass(frozen=True)
class WorldBriefing:
    """The parts of a planner's prompt that describe the world. Each fits in about `size` characters."""

    world: World
    state: State
    catalog: Catalog

    def rules(self) -> str:
        """The domain and the goal, which are the same in every request so that providers can cache them."""
        goal = self.world._goal
        held = prompt("planners", "world_goal", goal=" and ".join(goal.texts)) if goal else ""
        return f"{prompt('planners', 'world', domain=self.world._domain.describe())}\n{held}".rstrip()

    def facts(self, size: int) -> str:
        """The facts that are true now. Those that can change come first, as the solver knows the rest anyway."""
        changing = self.world._domain.changing | {key[0] for key in self.world._initial.differences(self.state)}
        groups = [
            {key: value for key, value in self.state.values.items() if (key[0] in changing) is kind}
            for kind in (True, False)
        ]
        lines = [line for group in groups for line in State(group).lines()]
        hidden = ", ".join(sorted(self.world._domain.hidden))
        rest = f"is false, but those of {hidden} may be unknown" if hidden else "is false"
        return _listed(f"# What is true now\nAny fact that is not listed {rest}.", lines or ["Nothing."], size)

    def choices(self, size: int) -> str:
        chances = {action: action.chance(self.state) for action in self.world._domain.applicable(self.state)}
        calls = [
            call_of(action, self.catalog) + f"  # Works {float(chance):.0%} of the time." * (chance < 1)
            for action, chance in sorted(chances.items(), key=lambda each: -each[1])
        ]
        heading = "Of the world's actions, only these apply now. The first that you take must be one of them:"
        return _listed(heading, list(dict.fromkeys(calls)), size) if calls else "No action of the world applies now."


def _listed(heading: str, lines: list[str], size: int) -> str:
    shown = [heading]
    for line in lines:
        if (size := size - len(line) - 1) < len(heading):
            return "\n".join([*shown, f"There are {len(lines) - len(shown) + 1:,} more, which do not fit here."])
        shown.append(line)
    return "\n".join(shown)


def call_of(action: Action, catalog: Catalog) -> str:
    if action.tool is None or (tool := catalog.named(action.tool.name)) is None:
        raise SurefootError(f"The action {action.name!r} is bound to no tool of this agent.")
    spellings = tool._parameters.spellings
    arguments = ", ".join(f"{spellings.get(name, name)}={value!r}" for name, value in action.arguments.items())
    return f"{catalog.spelling(tool)}({arguments})"


def unmet_text(action: Action | None, unmet: str, catalog: Catalog) -> str:
    """Say what an action needs, or with no action, what the goal needs."""
    return f"{call_of(action, catalog)} needs {unmet}" if action else f"the goal needs {unmet}"
