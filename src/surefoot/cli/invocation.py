"""One use of the command: its flags, and the agents that they describe."""

import os
import shlex
from typing import TYPE_CHECKING, Any

from surefoot.agent import Agent
from surefoot.cli import config
from surefoot.cli.config import LAST, Settings, picked
from surefoot.cli.rules import Rules
from surefoot.cli.streams import Streams, read_plan
from surefoot.cli.tool_config import PROJECT_NOTES, ToolConfig, limits_of, load_tool_config, project_notes
from surefoot.cli.trust import require_own_store
from surefoot.cli.webhook import Webhook
from surefoot.cluster.settings import cluster_of
from surefoot.engine.approvals import current_user
from surefoot.engine.tool_snapshot import SOURCES_OF_TOOLS
from surefoot.errors import SurefootError
from surefoot.journal import DEFAULT_LOCATION
from surefoot.journal.store import without_password
from surefoot.limits import Budget, Limits
from surefoot.memory.scope import Memory
from surefoot.run import Run
from surefoot.runtime import checked_name, runtime_of
from surefoot.team import Critic

if TYPE_CHECKING:
    from surefoot.skills.api import Skills

# What a later command needs again. The journal has the rest in fields of its own.
_KEPT = (
    *SOURCES_OF_TOOLS,
    "started_in",
    "model",
    "instructions",
    "critic",
    "memory",
    "max_parallel",
    "embeddings",
    "secrets",
    "limits",
    "encoding",
    "rules",
    "fresh_for",
)


class Invocation:
    """A command's streams and settings, from which it makes its agents."""

    def __init__(
        self,
        streams: Streams,
        from_file: Settings,
        *,
        yes: bool | None = None,
        json: bool | None = None,
        budget: list[str] | None = None,
        limits: list[str] | None = None,
        **flags: Any,
    ) -> None:
        self.streams = streams
        self.yes = f"{current_user()} (--yes)" if yes else None  # Who the journal says has approved.
        self.as_json = bool(json)
        flags["budget"] = config.amounts(budget, "--budget tokens=50000") if budget else None
        flags["limits"] = config.amounts(limits, "--limit steps=100000") if limits else None
        scope = flags.pop("scope", None)
        self.scope = None if scope is None else checked_name(scope, "A scope")
        if scope is not None and flags.get("memory") is not False:
            flags["memory"] = {"scope": scope}
        self.store_flag: str | None = flags.get("store")
        self._flags = config.settings_of({name: value for name, value in flags.items() if value not in (None, [])})
        self._defaults = config.merged({"started_in": os.getcwd()}, from_file, config.from_environment())
        self.store: str = (self._defaults | self._flags).get("store") or os.path.abspath(DEFAULT_LOCATION)
        if "store" not in self._defaults | self._flags:
            require_own_store(DEFAULT_LOCATION)

    def settings(self, run: Run | None = None) -> Settings:
        """The settings in force.

        Flags win over what a run was started with, that over the environment, and that over surefoot.toml.
        """
        return config.merged(self._defaults, run._state.start.command if run else {}, self._flags)

    def follow(self, run: Run) -> None:
        """Give new runs the tools and folder of an earlier one, unless flags say otherwise.

        In the folder where that one began, surefoot.toml is as it is now, so a rule that was taken out stays out.
        """
        kept = run._state.start.command
        if kept.get("started_in") != self._defaults["started_in"]:
            self._defaults = config.merged(self._defaults, kept)
            return
        tools: Settings = picked(kept, "tools", "dir", "mcp") | {
            "toolsets": {name: {} for name in kept.get("toolsets", ())}
        }
        others = picked(kept, "model", "instructions", "critic", "limits", "memory")
        self._defaults = config.merged(others, self._defaults, tools)

    @property
    def own_scope(self) -> str | None:
        """The scope of new runs, which may be that of the settings' memory."""
        memory = memory_of(self.settings())
        return self.scope or (memory.scope if memory else None)

    def command_line(self, *words: str) -> str:
        """A command for the user to type next."""
        store = ["--store", shlex.quote(without_password(self.store_flag))] if self.store_flag else []
        return " ".join(["surefoot", *words, *store])

    read_plan = staticmethod(read_plan)

    def get(self, run_id: str) -> Run:
        """The run with this id, or the start of it, or the newest."""
        return self.reader().get(self.id_of(run_id))

    def id_of(self, run_id: str) -> str:
        if run_id != LAST:
            return run_id
        store = runtime_of(self.reader()).store
        if not (found := store.runs(1, scope=... if self.scope is None else self.scope)):
            raise SurefootError(f"There is no last run, as {store.name} has no {'such ' * bool(self.scope)}runs.")
        return found[0].id

    def last_turn(self, conversation: str) -> Run | None:
        found = runtime_of(self.reader()).runs(1, scope=self.own_scope, conversation=conversation)
        return found[0] if found else None

    def reader(self, run: Run | None = None, memory: Memory | None = None) -> Agent:
        """An agent with no tools or models, which runs none of the user's code."""
        settings = self.settings(run) if run else {}
        limits, secrets = limits_of(Limits, settings), _secrets_at_hand(settings)
        return Agent(store=self.store, limits=limits, secrets=secrets, memory=memory)

    def skills(self, run: Run | None = None) -> "Skills":
        """The skills of the scope that the settings name, or else of the one that this run was started with."""
        return self.reader(run, memory_of(self.settings(run))).skills

    def served_agent(self) -> Agent:
        """The agent for a server. Its --yes covers the runs that it starts, and no others in its store."""
        runtime_of(agent := self.agent()).scope = self.scope
        return agent

    def tool_config(self) -> ToolConfig:
        """The tools, specialists and world alone. Each call runs the tools files again."""
        return load_tool_config(self.settings())

    def agent(self, run: Run | None = None, *, acts: bool = True, **changes: Any) -> Agent:
        """The whole agent, for a new run or to go on with one. Only one that `acts` needs its secrets to be set.

        `changes` are settings, as surefoot.toml has them, that win over all others.
        """
        settings = config.merged(self.settings(run), config.settings_of(changes))
        tool_config = load_tool_config(settings)
        approve = settings.get("approve", "writes")
        # Whoever wants to see every plan is shown those too whose changes the rules allow.
        rules = Rules(settings, approves=(run._state.start.approve if run else approve) != "plan")
        options = picked(settings, "strategy", "undo_on_failure", "max_parallel", "embeddings")
        options["instructions"] = self.instructions(settings, acts)
        if "fresh_for" in settings:
            options["fresh_for"] = None if settings["fresh_for"] is False else settings["fresh_for"]
        agent = Agent(
            tool_config.tools,
            model=settings.get("model"),
            store=settings["store"] if "store" in changes else self.store,
            cluster=cluster_of(settings.get("cluster")),
            memory=memory_of(settings),
            approve=rules if rules.rules else approve,
            hooks=[Webhook(**settings["webhook"])] if acts and "webhook" in settings else [],
            specialists=tool_config.specialists,
            world=tool_config.world,
            critic=_critic(settings.get("critic")),
            budget=Budget(**settings.get("budget", {})),
            limits=limits_of(Limits, settings),
            secrets=settings.get("secrets", ()) if acts else _secrets_at_hand(settings),
            **options,
        )
        runtime = runtime_of(agent)
        runtime.approve, runtime.yes = approve, self.yes
        runtime.setup.secrets.hide_provider_keys()
        runtime.command = picked(settings, *_KEPT)
        return agent

    def instructions(self, settings: Settings, acts: bool = True) -> str:
        """Those of the settings, and the folder's notes as they are now."""
        own: str = settings.get("instructions", "")
        if not (notes := project_notes(settings)):
            return own
        if acts and hasattr(self, "streams"):  # A case of `eval` has none.
            self.streams.say(f"The planner is given {os.path.join(settings['dir'], PROJECT_NOTES)}.", "dim")
        return f"{own}\n\n{notes}".lstrip()


def memory_of(settings: Settings) -> Memory | None:
    return None if (given := settings.get("memory", False)) is False else Memory(**given)


def _critic(setting: Any) -> Any:
    if not isinstance(setting, dict):
        return setting
    return Critic(setting.get("model"), **picked(setting, "plans", "answers", "results", "rounds"))


def _secrets_at_hand(settings: Settings) -> list[str]:
    """The secrets that are set. They stay out of the journal, even for a command that has no use for them."""
    return [name for name in settings.get("secrets", ()) if os.environ.get(name)]
