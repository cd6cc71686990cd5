"""The real runtime, with SmolLM2-135M-Instruct. It is too small to be right, so these test the form of its replies."""

import asyncio
import io
import json
import os

import PIL.Image
import pytest
from support import unavailable

from surefoot.models.base import Message, ModelError, Request, ToolOffer
from surefoot.models.local import LocalModel, host, sources, weights
from surefoot.planners.grammar_sql import plan_grammar, tables_for
from surefoot.tools.catalog import Catalog
from surefoot.toolsets.folder import folder_tools
from surefoot.values.types import Image

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Zürich"]}}, "required": ["city"]}


@pytest.fixture
def model():
    if os.environ.get("SUREFOOT_TEST_MODELS") != "1":
        unavailable("set SUREFOOT_TEST_MODELS=1 to download and run a 270 MB model")
    return LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct")


def saying(text, **options):
    return Request("", [Message("user", text)], **options)


def ask(model, text, on_text=None, **options):
    return asyncio.run(model.complete(saying(text, **options), on_text))


def test_a_reply_streams_is_counted_and_leaves_stdout_alone(model, capfd):
    pieces = []
    reply = ask(model, "Tell a long story about a fox.", pieces.append, max_tokens=8)
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text
    assert (reply.cut_off, reply.usage.output_tokens) == (True, 8)
    assert reply.usage.input_tokens > 8
    assert capfd.readouterr().out == ""


def test_a_grammar_is_kept(model):
    reply = ask(model, "Say hello.", grammar='start: "naïve 雪 🦊 " /[0-9]{3}/')
    assert (reply.text[:-3], reply.text[-3:].isdigit(), reply.cut_off) == ("naïve 雪 🦊 ", True, False)


def test_a_json_schema_is_kept(model):
    schema = {"$defs": {"Place": {**CITY, "additionalProperties": False}}, "$ref": "#/$defs/Place"}
    assert json.loads(ask(model, "Say hello.", json_schema=schema).text) in ({"city": "Oslo"}, {"city": "Zürich"})


def test_a_tool_is_called_with_arguments_that_fit(model):
    tools = [ToolOffer("weather", "The weather in a city.", CITY)]
    # No answer that fits this schema begins as the model would like to, which leaves it the call.
    reply = ask(model, "Call the weather tool for Oslo.", tools=tools, json_schema={"const": None})
    assert reply.calls
    assert all(call.name == "weather" and call.arguments["city"] in ("Oslo", "Zürich") for call in reply.calls)


def test_the_model_goes_on_after_a_cancel_a_long_prompt_and_a_bad_grammar(model):
    async def story():
        started = asyncio.Event()
        long = saying("Count.", grammar="start: /[0-9]{5000}/", max_tokens=5000)
        counting = asyncio.create_task(model.complete(long, lambda piece: started.set()))
        await started.wait()
        counting.cancel()
        with pytest.raises(ModelError, match=r"\AThe prompt is too long.*8192 tokens.*\Z"):
            await model.complete(saying("word " * 9000))
        with pytest.raises(ModelError, match=r"\AThe local model failed.*\Z"):
            await model.complete(saying("Hello", grammar="start: missing"))
        assert (await model.complete(saying("Hello", grammar='start: "ok"'))).text == "ok"

    asyncio.run(story())


def test_only_the_standing_part_of_a_prompt_is_saved_and_a_damaged_save_is_made_again(model):
    source = model.name.removeprefix("local:")
    prompts = weights.folder_for(source) / "prompts"
    standing = [Message("user", "Say one word."), Message("assistant", "Word.")]

    def reply(text):
        request = Request("Be brief.", [*standing, Message("user", text)], standing=2, max_tokens=4)
        return asyncio.run(model.complete(request)).text

    first = reply("My secret is a very long one. " * 5)
    saved = max(prompts.iterdir(), key=os.path.getmtime)
    size = saved.stat().st_size
    saved.write_bytes(saved.read_bytes()[: size // 2])
    host.release(source)
    reply("Hello.")
    assert saved.stat().st_size == size
    ask(model, "Something else.", max_tokens=1)
    assert reply("My secret is a very long one. " * 5) == first


def test_a_model_that_can_see_is_shown_an_image(model):
    PIL.Image.new("RGB", (64, 64), "blue").save(picture := io.BytesIO(), "PNG")
    question = Message("user", "What colour is this?", [Image(picture.getvalue())])
    request = Request("", [question], json_schema={"enum": ["red", "green", "blue"]})
    assert asyncio.run(LocalModel(sources.SEEING).complete(request)).text == '"blue"'
    host.release(sources.SEEING)


def test_a_query_is_held_to_the_tables(model, tmp_path):
    (tmp_path / "pets.csv").write_text("kind,age\ncat,3\ndog,5\ncat,9\n")
    catalog = Catalog(folder_tools(tmp_path))
    grammar = plan_grammar(catalog, tables_for("", catalog))
    example = [Message("user", "Say it."), Message("assistant", 'sql("""SELECT COUNT(*) AS value FROM loans;""")')]
    request = Request("", [*example * 2, example[0]], grammar=grammar, max_tokens=30)
    assert "FROM pets" in asyncio.run(model.complete(request)).text
