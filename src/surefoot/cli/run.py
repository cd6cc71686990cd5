"""The commands that move a run: chat, run, plan, resume, fork, undo and cancel."""

import re
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli.app import (
    ACTING,
    AGENT,
    PLANNING,
    TOOLS,
    After,
    Attach,
    Conversation,
    DryRun,
    RunId,
    Status,
    app,
    invoked,
    reporting,
    takes,
)
from surefoot.cli.config import LAST
from surefoot.errors import SurefootError
from surefoot.util.english import counted

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation


@app.command()
@takes(*AGENT, "yes", as_given=True)
def chat(
    flags: dict[str, Any],
    message: Annotated[str | None, Argument(metavar="MESSAGE", help="The first message.")] = None,
    continues: Annotated[bool, Option("--continue", "-c", help="Go on with the latest conversation.")] = False,
    conversation: Conversation = None,
    attach: Attach = None,
) -> Status:
    """Talk to an agent, turn by turn.

    With no terminal on standard input, what is piped in is attached to MESSAGE, or else each line is a message.
    """
    from surefoot.cli.editor import Editor
    from surefoot.cli.trust import trusted_settings

    with reporting() as streams:
        if continues and conversation is not None:
            raise SurefootError("Give --continue or --conversation, not both.")
        from_file = trusted_settings(streams)
        # The person types while the engine is imported and the tools are loaded.
        with (
            closing(Editor(streams, opens=streams.can_ask and not (message or "-" in (attach or ())))) as editor,
            invoked(streams, from_file, flags) as invocation,
        ):
            from surefoot.cli.chat import Chat

            return Chat(invocation, editor, conversation, continues).talk(message, attach or [])


@app.command()
@takes(*AGENT, "yes", "json")
def run(
    invocation: "Invocation",
    goal: Annotated[str | None, Argument(metavar="GOAL", help="What is wanted, in words.")] = None,
    plan: Annotated[str | None, Option(metavar="FILE", help="Run this written plan. - is standard input.")] = None,
    after: After = None,
    continues: Annotated[
        bool, Option("--continue", "-c", help="Follow the last run, in its conversation if any.")
    ] = False,
    conversation: Conversation = None,
    attach: Attach = None,
    dry_run: DryRun = False,
) -> Status:
    """Pursue a goal, or run a written plan. What is piped in is attached, under the name stdin."""
    from surefoot.cli.attaching import NAME, attachments_of, has_piped_input
    from surefoot.cli.driver import Driver
    from surefoot.conversations.turns import first_plan_problems
    from surefoot.runtime import runtime_of
    from surefoot.util.blocking import wait_for

    if plan is None and not (goal or "").strip():
        raise SurefootError('Give a goal, as in surefoot run "Which product sold best?" --dir data, or --plan FILE.')
    if continues:
        if after or conversation is not None:
            raise SurefootError("--continue chooses what to follow, so it takes neither --after nor --conversation.")
        last = invocation.get(LAST)
        is_message = last.conversation and last.scope == invocation.own_scope and plan is None and not dry_run
        conversation, after = (last.conversation, None) if is_message else (None, last.id)
    if conversation is not None and (plan is not None or after or dry_run):
        raise SurefootError("A message to a conversation takes none of --plan, --after and --dry-run.")
    if plan == "-" and "-" in (attach or ()):
        raise SurefootError("Standard input can be the plan or an attachment, not both. Put one of them in a file.")
    text = None if plan is None else invocation.read_plan(plan)
    takes_piped = text is None or (plan != "-" and bool(re.search(rf"\b{NAME}\b", text)))
    files = attachments_of(attach or [], invocation.streams, takes_piped)
    if not (takes_piped or "-" in (plan, *(attach or ()))) and has_piped_input():
        invocation.streams.say(f"What is piped in is not used, as the plan does not mention {NAME}.", "yellow")
    after = _follow(invocation, after)
    if conversation is not None and (turn := invocation.last_turn(conversation)):
        invocation.follow(turn)
    agent, scope = invocation.agent(), invocation.scope
    if conversation is not None:
        chat = agent.conversation(conversation, scope=scope)
        return Driver(invocation, agent).drive(lambda: chat.send(goal or "", attachments=files))
    if text is not None and (problems := wait_for(first_plan_problems(runtime_of(agent), text, after, files, scope))):
        invocation.streams.say(f"error: The plan has {counted(len(problems), 'problem')}, so nothing was run.", "red")
        for problem in problems:
            invocation.streams.say(f"  {problem}")
        return Status.BAD_INPUT
    return Driver(invocation, agent).drive(
        lambda: agent.run(goal, plan=text, after=after, dry_run=dry_run, scope=scope, attachments=files)
    )


def _follow(invocation: "Invocation", after: str | None) -> str | None:
    """The id of the run to follow, whose tools the new one is to have."""
    if after is None:
        return None
    invocation.follow(earlier := invocation.get(after))
    return earlier.id


@app.command()
@takes(*PLANNING, "json")
def plan(
    invocation: "Invocation",
    goal: Annotated[str, Argument(metavar="GOAL", help="What is wanted, in words.")],
    after: After = None,
    attach: Attach = None,
) -> Status:
    """Write and check a plan, and print it. No step runs."""
    from surefoot.cli.attaching import attachments_of
    from surefoot.cli.driver import Driver, report_plan

    if not goal.strip():
        raise SurefootError("The goal is empty. Say what the plan is to do.")
    files = attachments_of(attach or [], invocation.streams, takes_piped=True)
    after = _follow(invocation, after)
    agent = invocation.agent(approve="plan")
    return Driver(invocation, agent, only_plans=True).drive(
        lambda: agent.run(goal, after=after, scope=invocation.scope, attachments=files), report_plan
    )


@app.command()
@takes(*ACTING, "yes", "json")
def resume(invocation: "Invocation", run: RunId) -> Status:
    """Go on from where a run stopped.

    It finds the tools, folder and models that it was started with. Flags given again win.
    """
    from surefoot.cli.driver import resume_run

    return resume_run(invocation, run)


@app.command()
@takes(*TOOLS, "model", "store", "yes", "json")
def fork(
    invocation: "Invocation",
    run: RunId,
    step: Annotated[str, Argument(metavar="STEP", help="A step's id, as `show` gives it.")],
) -> Status:
    """Start a new run that does a step and the rest anew."""
    from surefoot.cli.driver import Driver

    agent = invocation.agent(found := invocation.get(run))
    return Driver(invocation, agent).drive(lambda: agent.fork(found.id, step))


@app.command()
@takes(*TOOLS, "store", "json")
def undo(invocation: "Invocation", run: RunId) -> Status:
    """Take back a run's changes, newest first."""
    from surefoot.cli.driver import Driver, report_undo

    agent = invocation.agent(found := invocation.get(run))
    return Driver(invocation, agent, shows_plans=False).drive(lambda: agent.undo(found.id), report_undo)


@app.command()
@takes("store", "json")
def cancel(invocation: "Invocation", run: RunId) -> Status:
    """Stop a run for good, whichever process has it."""
    found = invocation.reader().cancel(invocation.id_of(run))
    if found.status in ("done", "failed"):
        raise SurefootError(
            f"Run {found.id} has already ended ({found.status}). "
            f"To take back its changes: {invocation.command_line('undo', found.id)}"
        )
    if found.status == "cancelled":
        invocation.streams.say(f"Run {found.id} is cancelled. {found.error}")
    else:
        invocation.streams.say(f"Run {found.id} has not stopped yet. The process that has it has been told to.")
    if invocation.as_json:
        invocation.streams.put_json(found.to_dict())
    return Status.DONE if found.status == "cancelled" else Status.FAILED
