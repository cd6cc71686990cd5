"""What a small model is sent."""

import pytest
from planners.test_grammar import accepts, query

from surefoot.planners.small import _ExampleSet, small_request
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool, tool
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
    usual = {"instructions": "", "briefing": briefing, "progress": "", "names": (), "rejected": ()}
    return small_request(goal, catalog, **usual | given)


def prompt(request):
    return "\n".join([request.system, *(message.text for message in request.messages)])


def count(where):
    return query(f"SELECT COUNT(*) AS value FROM pets WHERE {where}".replace("`", '"'), '[0]["value"]')


def test_the_goal_comes_last_and_word_for_word_in_a_short_prompt_whose_beginning_stays(folder):
    goal = "What does $name {cost}?\nSay \\n."
    first, second = (request(text, folder, instructions="Pay in $.") for text in (goal, "Which files are here?"))
    assert (first.system, first.messages[:4]) == (second.system, second.messages[:4])
    assert "Pay in $." in first.system
    assert all("Table pets" in prompt(sent) for sent in (first, second))
    assert first.messages[-1].text.endswith(goal)
    assert len(prompt(first)) < 2000


@pytest.mark.parametrize(
    ("goal", "form"),
    [
        ("How many cats are over three?", "COUNT(*)"),
        ("What percentage of the pets are dogs?", "100.0 * AVG("),
        ("Plot age by kind", "chart("),
        ("Which files mention a vet?", "search_files("),
        ("Create hello.txt", "write_file("),
        ("Who won, according to minutes.txt?", "think("),
        ("Thanks!", 'answer("'),
        ("Wie viele Katzen gibt es?", "sql("),
    ],
)
def test_the_last_example_is_the_one_most_like_the_goal(folder, goal, form):
    assert form in request(goal, folder).messages[-2].text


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
    books = [_ExampleSet.read(name, quoted=" " in column) for name in ("first", "folder", "table")]
    plans = [example.plan for book in books for example in book.examples]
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


def test_with_a_folder_and_other_tools_the_last_example_is_for_those_that_the_goal_speaks_of(folder):
    assert "sql(" in request("How many cats are over three?", [*folder, feed]).messages[-2].text
    assert "sql(" not in request("Fill Tom's bowl", [*folder, feed]).messages[-2].text


def test_a_tool_that_only_shares_a_name_with_the_folders_is_shown_by_its_signature():
    def read_file(url: str) -> str: ...

    text = prompt(request("Hello", [read_file]))
    assert "def read_file(url: str)" in text
    assert "read_file(path=" not in text


@pytest.mark.parametrize(
    ("goal", "may_change"),
    [
        ("Who is hungry? Just the names.", False),
        ("Tell me whether Tom is hungry", False),
        ("Who is hungry? Fill their bowls.", True),
        ("List the hungry pets and fill their bowls.", True),
        ("Can you feed Tom?", True),
        ("Füttere Tom!", True),
    ],
)
def test_a_plain_question_cannot_lead_to_a_change(goal, may_change):
    @tool(effect="read")
    def hungry() -> list[str]: ...

    plan = 'r1 = feed(pet="Tom")\nanswer(r1)'
    assert accepts(request(goal, [hungry, feed]).grammar, plan) == may_change
    assert accepts(request(goal, [feed]).grammar, plan)  # Unmarked tools may be reads.


def test_a_plain_question_is_not_answered_by_a_guess(folder):
    assert not accepts(request("How many cats are there?", folder).grammar, "answer(2)")
    assert accepts(request("How many cats are there?", folder, names=["r1"]).grammar, "answer(r1)")
    assert accepts(request("Thanks!", folder).grammar, 'answer("You are welcome")')
    assert accepts(request("What is one and one?", []).grammar, "answer(2)")


def test_another_try_is_told_the_problem_and_is_not_bound_to_repeat_itself():
    again = request("Feed Tom", [feed], rejected=[("old reply", "old problem"), ("new reply", "new problem")])
    assert "new problem" in prompt(again)
    assert "reply" not in prompt(again)
    assert again.temperature
    assert not request("Feed Tom", [feed]).temperature


def test_a_continuation_sees_the_progress_and_may_read_its_names():
    sent = request("Feed Tom", [feed], progress="r1 = 'Fed'", names=["r1"], ending="step")
    assert "r1 = 'Fed'" in prompt(sent)
    assert accepts(sent.grammar, "answer(r1)")
    assert not accepts(sent.grammar, 'r2 = feed(pet="Tom")\nanswer(r2)')


def test_what_is_too_large_for_a_strict_grammar_gets_a_looser_one(monkeypatch, folder):
    columns = tuple(ColumnInfo(f"c{n}", "int", (), complete=False, has_nulls=False) for n in range(600))
    monkeypatch.setattr(Briefing, "tables", lambda self, goal: [TableInfo("wide", "wide.csv", 1, columns)])
    grammar = request("Sum c7", folder).grammar
    assert accepts(grammar, 'r1 = sql(query="SELECT SUM(c7) FROM wide")\nanswer(r1)')
    schema = {"properties": {f"option{n}": {"type": "string"} for n in range(300)}}
    assert request("Hello", [Tool.from_schema("vast", "", schema, print)]).grammar is None


def test_of_many_tools_the_likeliest_are_offered_and_more_on_another_try():
    tools = [*(Tool.from_schema(f"tool{n}", "Something else.", {}, print) for n in range(200)), feed]
    first, second = request("Fill the bowl", tools), request("Fill the bowl", tools, rejected=[("", "No such tool")])
    assert "def feed(" in prompt(first)
    assert accepts(first.grammar, 'r1 = feed(pet="Tom")\nanswer(r1)')
    assert prompt(first).count("def tool") < prompt(second).count("def tool") < 30
