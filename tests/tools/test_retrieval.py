import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path

import pytest
from support import json_lines, outside_data, unavailable

from surefoot.errors import SurefootError
from surefoot.tools.catalog import Catalog
from surefoot.tools.retrieval import ToolIndex, embedder_named
from surefoot.tools.tool import Tool


def described(name, description="", **properties):
    return Tool.from_schema(name, description, {"properties": properties}, dict)


OFFICE = [
    described("list_rooms", "List the meeting rooms."),
    described("send_email", "Send an email to a colleague."),
    described("getHTTPStatus"),
    described("createGitHubIssue"),
    described("listURLs"),
    described("turn_off", "Switch a lamp."),
    described("turn_on", "Switch a lamp."),
    described("convert", to={"enum": ["celsius", "kelvin"]}, at={"items": {"properties": {"altitudeMetres": {}}}}),
    described("forecast", "Tomorrow's weather in a city."),
    described("menu", "Plats du café"),
    described("zh", "查询城市的天气预报"),
    described("ja", "ホテルを予約します"),
    described("ko", "항공편을 검색합니다"),
    described("th", "ค้นหาร้านอาหาร"),
    described("ru", "Прогноз погоды"),
    described("hi_IN", "किताब खोजें"),
]


def found(query, tools=OFFICE, limit=16, embedder=None):
    return [each.name for each in ToolIndex(Catalog(tools), embedder).search(query, limit)]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("Could you please try emailing my colleagues?", "send_email"),
        ("http status of the site", "getHTTPStatus"),
        ("open one on github", "createGitHubIssue"),
        ("which url?", "listURLs"),
        ("turn on the lamp", "turn_on"),
        ("turn off the lamp", "turn_off"),
        ("20 degrees in Kelvin", "convert"),
        ("at a high altitude", "convert"),
        ("a conversion", "convert"),
        ("CAFE", "menu"),
        ("明天北京天气怎么样", "zh"),
        ("東京のホテルを探して", "ja"),
        ("서울행 항공편이 있나요", "ko"),
        ("อยากได้ร้านอาหารใกล้ๆ", "th"),
        ("Какая погода?", "ru"),
        ("मुझे एक किताब चाहिए", "hi_IN"),
    ],
)
def test_the_tool_that_fits_comes_first(query, name):
    assert found(query)[0] == name


def test_a_tool_is_found_by_what_it_returns():
    whois = Tool.from_schema("whois", "", {}, dict, returns={"properties": {"phone": {"type": "string"}}})
    assert found("Ada's phone", [*OFFICE, whois])[0] == "whois"


@pytest.mark.parametrize("name", ["q", "x9.do-it", "import", "get-sum", "$run", "two words", "查询"])
@pytest.mark.parametrize("sentence", ["Send an email to a colleague with {}.", "发邮件用{}吧 send an email"])
def test_a_tool_named_word_for_word_comes_first(name, sentence):
    assert found(sentence.format(name), [*OFFICE, described(name)], 1) == [name]


def test_naming_is_exact_and_the_longest_name_wins():
    tools = [*OFFICE, described("read"), described("files.read"), described("get-sum")]
    assert found("files.read, then send an email to a colleague", tools, 2) == ["files.read", "send_email"]
    assert found("a thread: send an email", tools, 1) == ["send_email"]
    assert found("send an email with get_sum(1)", tools, 1) == ["get-sum"]
    assert found("forecast the weather in a city tomorrow, then turn_on", tools, 2) == ["turn_on", "forecast"]


def test_a_short_clause_is_not_drowned_by_a_long_one():
    regions = "north south east west inland coastal alpine urban rural island desert arctic".split()  # noqa: SIM905
    reports = [described(f"{each}_report", f"Quarterly revenue for {each} {each}ern shops.") for each in regions]
    others = [described(f"other{n}", "Unrelated.") for n in range(100)]
    tools = [*reports, *others, described("notify", "Ping somebody through the chat service.")]
    assert "notify" not in found("Report the quarterly revenue ping Ada", tools, 4)
    assert "notify" in found("Report the quarterly revenue and ping Ada", tools, 4)


def test_near_copies_do_not_fill_the_list():
    copies = [described(f"eu{n}.weather", "Current weather conditions at a station near a city.") for n in range(30)]
    others = [described(f"other{n}", "Unrelated.") for n in range(100)]
    assert "outlook" in found("weather", [*copies, *others, described("outlook", "Weather for the coming week.")], 8)


@pytest.mark.parametrize("query", ["", " ", "the", "zzz", "Καλημέρα", '"', "NEAR(a b) OR ^x:* -", "\0\ud800", "\u0301"])
def test_any_query_is_text_and_no_match_gives_the_first_tools(query):
    assert found(query, limit=2) == ["list_rooms", "send_email"]


def test_limits():
    assert sorted(found("lamp", limit=1000)) == sorted(each.name for each in OFFICE)
    assert found("lamp", limit=0) == found("lamp", []) == []
    with pytest.raises(SurefootError, match="limit of 0 or more"):
        found("lamp", limit=-1)


def test_a_huge_goal_is_read_at_both_ends_and_for_names_throughout():
    pasted = " ".join(f"row{n}," for n in range(20_000))
    first, *rest = found(f"Check the weather. {pasted} listURLs {pasted} Email it.", limit=3)
    assert (first, set(rest)) == ("listURLs", {"forecast", "send_email"})


def test_threads_share_an_index():
    index = ToolIndex(Catalog(OFFICE))
    queries = ["email a colleague", "weather", "天气", "rooms and lamps"] * 25
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(index.search, queries)) == list(map(index.search, queries))


def test_bfcl_questions_find_their_tools():
    benchmark = run_path(str(Path(__file__).parents[2] / "benchmarks/retrieval.py"))
    definitions, rows = benchmark["questions"](json_lines(outside_data("bfcl/calls.jsonl")))
    index = ToolIndex(benchmark["catalog_of"](definitions))
    assert (len(definitions), len(rows)) == (913, 710)
    assert sum(benchmark["is_served"](index, row) for row in rows) >= 0.95 * len(rows)


def about_weather(texts):
    return [[1, 0] if "weather" in text or "umbrella" in text else [0, 1] for text in texts]


def test_meaning_is_fused_with_words():
    assert "forecast" not in found("umbrella", limit=2)
    assert found("umbrella", limit=1, embedder=about_weather) == ["forecast"]
    assert set(found("umbrella kelvin", limit=2, embedder=about_weather)) == {"forecast", "convert"}
    assert found("", limit=1, embedder=about_weather) == ["list_rooms"]


@pytest.mark.parametrize("embedder", [lambda texts: [[1.0]], lambda texts: texts, lambda texts: [[1], [1, 2]] * 8])
def test_a_broken_embedder_is_refused(embedder):
    with pytest.raises(SurefootError, match="one vector of numbers for each text"):
        found("lamp", embedder=embedder)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(SurefootError, match=r"pip install '\.\[embeddings\]'"):
        embedder_named("any")


def test_searching_by_words_imports_nothing_heavy():
    script = """
import sys
from surefoot.tools import catalog, retrieval
retrieval.ToolIndex(catalog.Catalog([lambda: 1])).search("one")
print({"numpy", "fastembed", "onnxruntime", "pydantic"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.fixture
def extra():
    if not find_spec("fastembed"):
        unavailable("install the extra `embeddings`")


def test_a_real_model_finds_tools_that_share_no_word_with_the_goal(extra):
    try:
        embedder = embedder_named("Xenova/all-MiniLM-L6-v2")
    except SurefootError as error:
        unavailable(str(error))
    assert found("Will it rain? \ud800", limit=1, embedder=embedder) == ["forecast"]
    assert found("Mail Ada", limit=1, embedder=embedder_named("Xenova/all-MiniLM-L6-v2")) == ["send_email"]


def test_a_folder_with_no_model_is_refused_in_one_line(extra, tmp_path):
    with pytest.raises(SurefootError, match=r"^Cannot load the embedding model .* holds onnx/model\.onnx\.$"):
        embedder_named(str(tmp_path))
