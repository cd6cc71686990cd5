"""`delegate`: a loop of model calls and native tool calls that sees one task alone. Its calls are steps of the run."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from surefoot.engine.asking import ask_model
from surefoot.engine.jobs import Job, overlap
from surefoot.engine.reuse import frozen
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Suspended
from surefoot.engine.steps import perform
from surefoot.evaluator.calls import Outcome
from surefoot.executors.conversation import TOOLS_SHARE, Conversation, Turn, offer_text
from surefoot.executors.routing import Worker, first_worker, worker_named
from surefoot.executors.typed import ATTEMPTS, expected_of, form_of, read_value
from surefoot.models.base import Completion, Model, Request, ToolCall, ToolOffer
from surefoot.models.prompting import Room, without_reasoning
from surefoot.plan.problems import suggest
from surefoot.tools.arguments import resource_of
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import clip, preview

_IDLE_TURNS = 3
_MOST_CALLS = 64  # In one turn.
_MOST_OFFERS = 100
_SMALL_OFFERS = 8
_HAND_OFF, _FIND_TOOLS = "hand_off", "find_tools"


class CannotDo(Exception):
    """The executor did not finish its task."""


async def delegate(session: Session, job: Job) -> Any:
    return await _Loop(session, job, await first_worker(session, job)).result()


class _Loop:
    def __init__(self, session: Session, job: Job, worker: Worker) -> None:
        self._session = session
        self._job = job
        self._expected = expected_of(job)
        self._talk = Conversation(
            worker, job.arguments["task"], job.arguments.get("values", []), form_of(self._expected)
        )
        self._had_it = [worker.name]
        self._searches: list[str] = []
        self._untrusted = job.untrusted
        self._made: dict[Hashable, Any] = {}  # The results of calls that it would be pointless to make again.

    async def result(self) -> Any:
        session, misfits, idle = self._session, 0, 0
        for turn in range(1, session.setup.limits.delegate_turns + 1):
            key = f"{self._job.id}>turn{turn}"
            reply = await ask_model(session, key, "executor", self._compose, model=self._talk.worker.model)
            if reply.calls and not reply.cut_off:
                idle = 0 if await self._act(reply, turn) else idle + 1
                if idle == _IDLE_TURNS:
                    raise CannotDo(f"The executor repeats itself: {idle} turns in a row made no new call.")
                continue
            try:
                return self._read(reply)
            except ValueError as error:
                if (misfits := misfits + 1) == ATTEMPTS:
                    raise ValueError(f"The executor gave no fitting result in {ATTEMPTS} tries. {error}") from None
                self._talk.turns.append(Turn(Completion(reply.text), retort=f"{error} Reply again."))
        raise CannotDo(f"The executor had no result after {turn} turns, the limit delegate_turns.")

    def _read(self, reply: Completion) -> Any:
        if reply.cut_off:
            raise ValueError("The reply was cut off, so it must be shorter.")
        if (text := without_reasoning(reply.text).strip()).startswith("CANNOT"):
            raise CannotDo(clip(text.removeprefix("CANNOT").lstrip(": "), 1000))
        return read_value(reply.text, self._expected)

    # What the model is offered

    async def _compose(self, model: Model) -> Request:
        talk, room = self._talk, Room(model)
        tools, allowed = list(talk.worker.tools), room.left * TOOLS_SHARE
        most, extra = _SMALL_OFFERS if model.small else _MOST_OFFERS, self._hand_off_offer()
        if len(tools) > most or sum(room.cost(offer_text(talk.offer(tool))) for tool in tools) > allowed:
            queries = [*reversed(self._searches[-2:]), talk.task]
            tools = await asyncio.to_thread(self._session.setup.toolbox.search, talk.worker.tools, queries)
            extra += self._own_offer(_FIND_TOOLS, "Look for more tools, by what they do.", need={"type": "string"})
        offers = []
        for offer in map(talk.offer, tools[:most]):
            if (cost := room.cost(offer_text(offer))) <= allowed:
                offers.append(offer)
                allowed -= cost
        return talk.request(model, [*offers, *extra])

    def _peers(self) -> list[str]:
        """Nobody gets the task twice, so it cannot go round in a circle."""
        if self._talk.worker.name is None:
            return []
        return [name for name in self._session.setup.specialists if name not in self._had_it]

    def _hand_off_offer(self) -> list[ToolOffer]:
        if not (peers := self._peers()):
            return []
        who = clip(" ".join(f"{name}: {self._session.setup.specialists[name].description}" for name in peers), 4000)
        about = f"Give the task to a peer who is better placed, with a note of what you have done and found. {who}"
        return self._own_offer(_HAND_OFF, about, to={"type": "string", "enum": peers}, note={"type": "string"})

    def _own_offer(self, name: str, description: str, **properties: Any) -> list[ToolOffer]:
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return [] if self._talk.worker.tools.by_wire_name(name) else [ToolOffer(name, description, schema)]

    # What the model asks for

    async def _act(self, reply: Completion, turn: int) -> bool:
        """Whether anything new was done."""
        calls = reply.calls[:_MOST_CALLS]
        results: list[Any] = [None] * len(calls)
        jobs: dict[int, Job] = {}
        signatures: set[Hashable] = set()
        hand_off, searches = None, len(self._searches)
        for index, call in enumerate(calls):
            tool = self._talk.worker.tools.by_wire_name(call.name) or self._talk.worker.tools.get(call.name)
            if not isinstance(call.arguments, dict):
                results[index] = "Error: the arguments must be one JSON object."
            elif tool is None and call.name == _HAND_OFF and call.arguments.get("to") in self._peers():
                hand_off = call.arguments
            elif tool is None:
                results[index] = self._not_a_tool(call, call.arguments)
            elif (signature := (tool.name, frozen(call.arguments))) in self._made and not tool.repeatable:
                earlier = preview(self._made[signature], 2000)
                results[index] = f"You have already made this very call, so it was not run again. It gave: {earlier}"
            elif signature in signatures and not tool.repeatable:
                results[index] = "This is the same as a call above, so it was not run again."
            else:
                signatures.add(signature)
                jobs[index] = self._step(f"{turn}.{index + 1}", tool, call.arguments)
        for index, outcome in zip(jobs, await _perform_together(self._session, list(jobs.values())), strict=True):
            results[index] = self._take(jobs[index], outcome)
        self._talk.turns.append(Turn(replace(reply, calls=calls), results))
        if hand_off:
            self._pass_on(hand_off["to"], str(hand_off.get("note", "")))
        return bool(jobs or hand_off or len(self._searches) > searches)

    def _not_a_tool(self, call: ToolCall, arguments: dict[str, Any]) -> str:
        if call.name == _HAND_OFF:
            return f"Error: the task cannot go there. Peers who have not had it: {', '.join(self._peers()) or 'none'}."
        if call.name == _FIND_TOOLS and (need := str(arguments.get("need", ""))):
            self._searches += [] if need in self._searches else [need]
            return "The tools that match best are now offered."
        tools = self._talk.worker.tools
        return f"Error: no tool is named {call.name!r:.80}.{suggest(call.name, map(tools.wire_name, tools), 'Tools')}"

    def _step(self, number: str, tool: Tool, arguments: dict[str, Any]) -> Job:
        job = self._job
        guarded = [name for name in tool.guarded if name in arguments] if self._untrusted else []
        return Job(
            f"{job.id}>{number}",
            tool.name,
            tool,
            plain(arguments),
            job.title,
            job.plan,
            job.line,
            suspect=dict.fromkeys(guarded, self._untrusted),
            asks_for_changes=job.asks_for_changes,
            reuse=job.reuse,
        )

    def _take(self, job: Job, outcome: Outcome) -> Any:
        assert job.tool
        if job.tool.untrusted:
            self._untrusted |= {job.name}
        if job.changes and outcome.error is None:
            self._made.clear()  # The world has moved on, so the same call may now do something else.
        result = outcome.value if outcome.error is None else f"Error: {type(outcome.error).__name__}: {outcome.error}"
        self._made[job.name, frozen(job.arguments)] = result
        return result

    def _pass_on(self, to: str, note: str) -> None:
        talk = self._talk
        self._had_it.append(to)
        task = f"{talk.task}\n\n{talk.worker.name} has handed this task to you, with a note: {clip(note, 4000)}"
        self._talk = Conversation(worker_named(self._session.setup, to, self._job), task, talk.values, talk.form)


async def _perform_together(session: Session, jobs: Sequence[Job]) -> list[Outcome]:
    """Side by side, except that two which conflict keep their order."""
    resources = [resource_of(job.tool, job.arguments) if job.tool else None for job in jobs]
    tasks: list[asyncio.Task[Outcome]] = []

    async def in_turn(index: int) -> Outcome:
        for earlier in range(index):
            clash = (jobs[earlier].changes or jobs[index].changes) and overlap(resources[earlier], resources[index])
            if clash and isinstance(denial := (await asyncio.shield(tasks[earlier])).error, Denied):
                return Outcome(error=denial)
        return await perform(session, jobs[index])

    tasks += [asyncio.create_task(in_turn(index)) for index in range(len(jobs))]
    ends = await asyncio.gather(*tasks, return_exceptions=True)
    raised = [end for end in ends if isinstance(end, BaseException)]
    if raised:
        raise next((each for each in raised if not isinstance(each, Suspended)), raised[0])
    outcomes = [end for end in ends if isinstance(end, Outcome)]
    for outcome in outcomes:
        if isinstance(outcome.error, Denied):
            raise outcome.error
    return outcomes
