"""What a small model is sent."""

import pytest
from planners.test_grammar_sql import accepts, query

from surefoot.planners.small import _written, small_request
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.toolsets.folder import folder_tools
from surefoot.toolsets.tables.briefing import Briefing, ColumnInfo, TableInfo

PETS = "Kind,Age,Last Seen,Order\ncat,3,2024-01-02,a\ndog,5,2024-03-04,b\nO'Hare,9,2024-05-06,c\n"


def feed(pet: str) -> str:
    """Fill a bowl. Nobody needs this sentence."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("folder")
    (path / "pets.csv").write_text(PETS)
    return folder_tools(path)


def request(goal, tools, **given):
    catalog = tools if isinstance(tools, Catalog) else Catalog(tools)
    briefing = "\n".join(tool.briefing(goal) for tool in catalog if tool.briefing)
    usual = {"instructions": "", "briefing": briefing, "progress": "", "note": "", "mistake": ""}
    return small_request(goal, catalog, **usual | given)


def prompt(request):
    return "\n".join([request.system, *(message.text for message in request.messages)])


def count(where):
    return query(f"SELECT COUNT(*) AS value FROM pets WHERE {where}".replace("`", '"'), '[0]["value"]')


def test_the_standing_part_is_the_same_for_every_goal_and_holds_nothing_of_the_run(folder):
    goal = "What does $name {cost}?\nSay \\n."
    first = request(goal, [*folder, feed], instructions="Pay in $.", progress="Ann said hello", note="It gives 7")
    second = request("Which files are here?", [*folder, feed])
    assert first.standing == second.standing == len(first.messages) - 1
    assert (first.system, first.messages[:-1]) == (second.system, second.messages[:-1])
    assert all(part in first.messages[-1].text for part in ("Pay in $.", "Table pets", "Ann said", goal, "It gives 7"))
    assert "pets" not in "".join(message.text for message in first.messages[:-1])


@pytest.mark.parametrize(
    ("where", "allowed"),
    [
        ("`Kind` = 'O''Hare' AND `Age` > 4", True),
        ("YEAR(`Last Seen`) = 2024 AND `Order` = 'a'", True),
        ("`Kind` = 'Ferret'", True),  # Else the model would be made to count some other kind.
        ("`Kind` = 'Cats'", False),
        ("`Kind` = 'bird'", False),
        ("`Weight` > 4", False),
        ("Age > 4", False),  # One name needs quotes, so all do.
    ],
)
def test_a_query_keeps_to_the_folders_tables_and_the_goals_names(folder, where, allowed):
    assert accepts(request("How many are Cats or Ferret?", folder).grammar, count(where)) == allowed


@pytest.mark.parametrize("column", ["Days Out", "DaysOut"])
def test_the_examples_can_be_written_under_the_grammar(tmp_path, column):
    (tmp_path / "loans.csv").write_text(
        f"Genre,{column},Books,Renewed,Fee,Late\nCrime,1,1,0,0.5,No\nPoetry,60,8,1,9.5,Yes\nSci-fi,7,2,1,0,No\n"
    )

    grammar = request("Hello", folder_tools(tmp_path)).grammar
    plans = [example.plan for name in ("folder", "table") for example in _written(name, quoted=" " in column)[1]]
    assert plans
    assert [plan for plan in plans if not accepts(grammar, plan)] == []


def test_the_tools_at_hand_are_shown_and_none_that_is_absent(folder):
    for tools in ([*folder, feed], [feed]):
        text = prompt(request("Hello", tools))
        assert "def feed(pet: str)" in text
        assert "Nobody needs" not in text
    narrowed = prompt(request("Draw a chart and write a file", Catalog(folder).only(["sql"])))
    assert "sql(" in narrowed
    assert not any(name in narrowed for name in ("chart(", "write_file(", "read_file("))


def test_a_tool_that_only_shares_a_name_with_the_folders_is_shown_by_its_signature():
    def read_file(url: str) -> str: ...

    text = prompt(request("Hello", [read_file]))
    assert "def read_file(url: str)" in text
    assert "story.md" not in text


def test_another_try_is_told_the_problem_and_is_not_bound_to_repeat_itself():
    again = request("Feed Tom", [feed], mistake="new problem")
    assert "new problem" in prompt(again)
    assert again.temperature
    assert not request("Feed Tom", [feed]).temperature


def test_what_is_too_large_for_a_grammar_gets_none(monkeypatch, folder):
    columns = tuple(ColumnInfo(f"c{n}", "int", (), complete=False, has_nulls=False) for n in range(600))
    monkeypatch.setattr(Briefing, "tables", lambda self, goal: [TableInfo("wide", "wide.csv", 1, columns)])
    assert request("Sum c7", folder).grammar is None


def test_of_many_tools_the_likeliest_are_offered_and_more_on_another_try():
    tools = [*(Tool.from_schema(f"tool{n}", "Something else.", {}, print) for n in range(200)), feed]
    first, second = request("Fill the bowl", tools), request("Fill the bowl", tools, mistake="No such tool")
    assert "def feed(" in prompt(first)
    assert "def feed(" not in "".join(message.text for message in first.messages[: first.standing])
    assert prompt(first).count("def tool") < prompt(second).count("def tool") < 30
