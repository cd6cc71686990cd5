"""Actions as plan text, and their faults in words."""

from surefoot.errors import SurefootError
from surefoot.tools.catalog import Catalog
from surefoot.world.actions import Action


def call_of(action: Action, catalog: Catalog) -> str:
    if action.tool is None or (tool := catalog.named(action.tool.name)) is None:
        raise SurefootError(f"The action {action.name!r} is bound to no tool of this agent.")
    spellings = tool._parameters.spellings
    arguments = ", ".join(f"{spellings.get(name, name)}={value!r}" for name, value in action.arguments.items())
    return f"{catalog.spelling(tool)}({arguments})"


def unmet_text(action: Action | None, unmet: str, catalog: Catalog) -> str:
    """With no action, it is the goal that is unmet."""
    return f"{call_of(action, catalog)} needs {unmet}" if action else f"the goal needs {unmet}"
