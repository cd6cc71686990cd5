"""The official A2A client against the server."""

import asyncio
import uuid

import httpx
import pytest
from a2a import types as t
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, new_data_part
from a2a.utils import errors
from support import until, until_async
from web.helpers import AUTHORIZED, PATIENCE, Retract


class Caller:
    def __init__(self, client):
        self.client, self.updates, self.chunks = client, [], []

    async def say(self, content, task=None, **more):
        """The task, as the responses alone leave it."""
        part = content if isinstance(content, t.Part) else t.Part(text=content)
        fields = {"message_id": uuid.uuid4().hex, "task_id": task and task.id} | more
        message = t.Message(role=t.Role.ROLE_USER, parts=[part], **fields)
        async for response in self.client.send_message(t.SendMessageRequest(message=message)):
            if response.HasField("task"):
                task = response.task
            elif response.HasField("artifact_update"):
                update = response.artifact_update
                self.chunks.append(update.artifact.parts[0].text)
                if update.append:
                    task.artifacts[0].parts[0].text += self.chunks[-1]
                else:
                    del task.artifacts[:]
                    task.artifacts.append(update.artifact)
            else:
                task.status.CopyFrom(response.status_update.status)
                self.updates.append(get_message_text(task.status.message))
        return task


@pytest.fixture
def talk(api):
    def run(conversation, api=api, **config):
        async def main():
            async with httpx.AsyncClient(headers=AUTHORIZED, timeout=PATIENCE, verify=False) as http:
                client = await create_client(api.root, ClientConfig(httpx_client=http, **config))
                await conversation(Caller(client))

        asyncio.run(main())

    return run


def words(task):
    return get_message_text(task.status.message)


@pytest.mark.parametrize("streaming", [True, False])
def test_a_task_is_completed_with_a_question_on_the_way(talk, agent, streaming):
    async def conversation(caller):
        task = await caller.say("<<n = ask('How many?', returns=int)\n# Double it\nanswer(echo({'n': n * 2}))>>")
        assert task.status.state == t.TaskState.TASK_STATE_INPUT_REQUIRED
        assert words(task) == "How many?\n\nReply with JSON of the type int."
        task = await caller.say("a lot", task)
        assert task.status.state == t.TaskState.TASK_STATE_INPUT_REQUIRED
        assert "cannot take this" in words(task)
        task = await caller.say("21", task)
        assert task.status.state == t.TaskState.TASK_STATE_COMPLETED
        [answer] = task.artifacts
        assert (answer.parts[0].text, get_data_parts(answer.parts)) == ('{"n": 42}', [{"n": 42}])
        assert (await caller.client.get_task(t.GetTaskRequest(id=task.id))).artifacts == task.artifacts
        assert agent.get(task.id).answer == {"n": 42}
        with pytest.raises(errors.UnsupportedOperationError):
            await caller.say("more", task)

    talk(conversation, streaming=streaming)


def test_steps_are_told_as_they_start(talk, office):
    async def conversation(caller):
        saying = asyncio.create_task(caller.say("<<hold('told')\n# Say hello\nanswer(echo('hello'))>>"))
        await asyncio.to_thread(until, lambda: "told" in office.entered)
        office.opened.add("told")
        assert (await saying).artifacts[0].parts[0].text == "hello"
        assert "Say hello" in caller.updates

    talk(conversation)


def test_all_changes_are_shown_and_data_chooses_among_them(talk, office):
    async def conversation(caller):
        task = await caller.say(new_data_part({"plan": "pay('a1')\npay('a2' + 'x' * 500)\npay('a3')\nanswer(1)"}))
        assert "a2" + "x" * 500 in words(task)
        assert len(task.status.message.metadata["request"]["changes"]) == 3
        task = await caller.say(new_data_part({"decision": "approve", "only": [9]}), task)
        assert "no change '9'" in words(task)
        await caller.say(new_data_part({"decision": "approve", "only": [1, 3], "arguments": {"3": {"to": "a4"}}}), task)
        assert [each for each in office.sent if each.startswith("paid a")] == ["paid a1", "paid a4"]

    talk(conversation, streaming=False)


def test_only_a_plain_yes_to_what_was_shown_approves(talk, api, office):
    # Each name hangs on the payment before, so each is asked alone.
    plan = "last = None\nfor name in ('one', 'two', 'three', '4'):\n    last = pay(name + str(last)[4:])\nanswer(1)"

    async def conversation(caller):
        task = await caller.say(new_data_part({"plan": plan}))
        assert '{"to": "one"}' in words(task)
        assert task.status.message.metadata["request"]["arguments"]["to"] == "one"
        assert "not a decision" in words(await caller.say("yes, but to someone else", task))
        api.decide({"id": task.id}, "approve")
        assert "was not taken as a reply" in words(await caller.say("yes", task))
        assert "paid two" not in office.sent
        for _ in range(2):
            assert '{"to": "three"}' in words(await caller.say("Yes.", task, message_id="sent twice"))
        await caller.say(new_data_part({"decision": "approve"}), task)
        task = await caller.say("no: too much", task)
        assert (task.status.state, office.sent[-3:]) == (
            t.TaskState.TASK_STATE_FAILED,
            ["paid one", "paid two", "paid three"],
        )

    talk(conversation, streaming=False)


def test_a_context_holds_follow_ups_and_a_repeated_message_starts_nothing(talk):
    async def conversation(caller):
        first = await caller.say("<<answer(1)>>", context_id="ours", message_id="m1")
        assert (await caller.say("<<answer(1)>>", context_id="ours", message_id="m1")).id == first.id
        second = await caller.say(new_data_part({"plan": "answer(previous + 1)"}), context_id="ours")
        assert (second.context_id, second.artifacts[0].parts[0].text) == ("ours", "2")
        page = await caller.client.list_tasks(t.ListTasksRequest(context_id="ours", page_size=1))
        assert ([task.id for task in page.tasks], page.total_size) == ([second.id], 2)
        page = await caller.client.list_tasks(t.ListTasksRequest(context_id="ours", page_token=page.next_page_token))
        assert ([task.id for task in page.tasks], page.next_page_token) == ([first.id], "")

    talk(conversation, streaming=False)


def test_a_context_is_a_conversation_that_takes_files(talk, agent):
    async def conversation(caller):
        first = await caller.say("<<n = echo(20)\nanswer(n)>>")
        await caller.say("<<answer(n + 1)>>", context_id=first.context_id)
        file = t.Part(raw=b"a lamp", filename="list.txt")
        last = await caller.say(file, context_id=first.context_id)
        assert [run.answer for run in agent.conversation(first.context_id).runs[:2]] == [20, 21]
        assert list(agent.events(last.id)[0].inputs.values()) == ["a lamp"]

    talk(conversation, streaming=False)


@pytest.mark.parametrize("ending", ["there", Retract("Sorry")])
def test_an_answer_comes_in_chunks_as_it_is_written(talk, speaking, ending):
    api, speaker = speaking

    async def conversation(caller):
        saying = asyncio.create_task(caller.say("Hi"))
        for piece in ("Hello", " "):
            speaker.pieces.put(piece)
            await until_async(lambda piece=piece: caller.chunks[-1:] == [piece])
        speaker.finish(ending)
        assert (await saying).artifacts[0].parts[0].text == ("Hello there" if ending == "there" else "Sorry")

    talk(conversation, api, streaming=True)


def test_cancelling_the_cards_and_errors(talk):
    async def conversation(caller):
        client, task = caller.client, await caller.say("<<answer(ask('Well?'))>>")
        first, last = [each async for each in client.subscribe(t.SubscribeToTaskRequest(id=task.id))]
        assert (first.task.id, last.status_update.status) == (task.id, task.status)
        cancelled = await client.cancel_task(t.CancelTaskRequest(id=task.id))
        assert cancelled.status.state == t.TaskState.TASK_STATE_CANCELED
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(t.CancelTaskRequest(id=task.id))
        with pytest.raises(errors.TaskNotFoundError):
            await client.get_task(t.GetTaskRequest(id="nobody"))
        with pytest.raises(errors.ContentTypeNotSupportedError):
            await caller.say(t.Part(url="http://127.0.0.1/a-file"))
        with pytest.raises(errors.InvalidParamsError, match="Give the goal"):
            await caller.say(" ")
        card = await client.get_extended_agent_card(t.GetExtendedAgentCardRequest())
        assert "echo" in [skill.name for skill in card.skills]

    talk(conversation)


def test_a_client_of_version_0_3_is_served(api):
    message = {"messageId": "old", "role": "user", "parts": [{"kind": "text", "text": "<<answer('hi')>>"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    task = api.post(f"{api.root}a2a", json=call).json()["result"]
    assert (task["status"]["state"], task["artifacts"][0]["parts"][0]["text"]) == ("completed", "hi")


@pytest.mark.parametrize("body", ["{", '{"jsonrpc": "2.0", "id": "\\ud800", "method": "x"}', '{"id": 1e999}'])
def test_a_malformed_call_gets_400(api, body):
    response = api.post(f"{api.root}a2a", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32700)


def test_a_sleeping_task_is_working_and_its_stream_lasts_until_it_ends(talk, agent, skip):
    async def conversation(caller):
        saying = asyncio.create_task(caller.say("<<import time\ntime.sleep(3600)\nanswer(1)>>"))
        await asyncio.to_thread(until, lambda: any(run.wakes_at for run in agent.runs(1)))
        working = await caller.client.list_tasks(t.ListTasksRequest(status=t.TaskState.TASK_STATE_WORKING))
        assert "sleeps until" in words(working.tasks[0])
        skip(3600)
        assert (await saying).status.state == t.TaskState.TASK_STATE_COMPLETED

    talk(conversation, streaming=True)
