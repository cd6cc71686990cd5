"""Whether a worker has what a run was meant to have, and telling the run's readers when none takes it."""

from typing import cast

from surefoot import events as e
from surefoot.cluster.workflows import Needs
from surefoot.engine.session import Setup
from surefoot.engine.state import RunState
from surefoot.engine.tool_snapshot import require_same_tools
from surefoot.errors import SurefootError
from surefoot.hooks import Hooks
from surefoot.journal.store import Store
from surefoot.protocols import WorldModel
from surefoot.run_setups import RunSetups
from surefoot.team import Critic
from surefoot.tools.names import digest
from surefoot.tools.signatures import fingerprint
from surefoot.util import clock

_FUNCTION = "the function for "


def equipment(setup: Setup) -> Needs:
    """A digest of each thing that decides what a new run may do."""
    things: dict[str, object] = {
        f"the tool {each.name!r}": (
            *(fingerprint(each), each.effect, each.resource, each.queue),
            *("function" if callable(each.approval) else each.approval, each.untrusted, sorted(each.guarded)),
        )
        for each in setup.catalog
    }
    things |= {f"the specialist {name!r}": True for name in setup.specialists}
    things |= {f"the secret {name}": True for name in setup.secrets.declared}  # Or else it would be recorded.
    things |= {
        f"the model {setup.models.name}": bool(setup.models.name),
        "the text of the instructions": setup.instructions,
        "the critic": setup.part(Critic) is not None,
        "the world model": setup.part(WorldModel) is not None,
    }
    functions, hooks = cast(RunSetups, setup.for_run), setup.part(Hooks)
    things |= {_FUNCTION + name: bool(getattr(functions, name)) for name in ("deps", "instructions", "tool_filter")}
    things[f"{_FUNCTION}approval (the policy)"] = setup.policy is not None and getattr(setup.policy, "identity", True)
    things |= {f"{_FUNCTION}approval of {each.name!r}": callable(each.approval) for each in setup.catalog}
    for moment, given in hooks.by_moment.items() if hooks else ():
        things[f"{_FUNCTION}the hook {moment}"] = bool(given) and moment != "before_run"  # The submitter fires that.
    return {name: digest(ascii(thing))[:12] for name, thing in things.items() if thing}


def require_fit(state: RunState, needs: Needs, setup: Setup, folder: str | None) -> None:
    """Once a run has a plan, only its functions and the tools that it has used must stay."""
    if state.cancel:
        return
    if (wanted := state.start.command.get("dir")) and folder and wanted != folder:
        raise SurefootError(f"it works on the folder {wanted}, and this worker on {folder}.")
    if needs := {name: each for name, each in needs.items() if not state.plans[""] or name.startswith(_FUNCTION)}:
        has = equipment(setup)
        faults = [
            f"{name} {'differs' if name in has else 'is missing'}" for name in needs if needs[name] != has.get(name)
        ]
        if faults:
            raise SurefootError(", ".join(faults[:5]) + (f", and {len(faults) - 5} more." if faults[5:] else "."))
    try:
        require_same_tools(state, setup.catalog)
    except SurefootError as error:
        raise SurefootError(str(error).removeprefix(f"Run {state.id} cannot go on, as ")) from None


def note_delay(store: Store, run_id: str, reason: str) -> None:
    summary = store.summary(run_id)
    if summary.status == "running" and not summary.owned:
        event = e.RunDelayed(run_id=run_id, seq=summary.seq + 1, time=clock.now(), reason=reason)
        store.post(run_id, "delay", event, summary.status)
