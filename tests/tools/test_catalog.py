import ast
import random
import re

import pytest

from surefoot.errors import SurefootError
from surefoot.tools.arguments import bind, prepare
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool, tool

AWKWARD = [
    "get-sum",
    "get.sum",
    "get_sum",
    "import",
    "x" * 90,
    "x" * 91,
    "answer",
    "answer_",
    "ﬁle",
    "file",
    "3d",
    "a..b",
]


def named(name, parameters=None):
    return Tool.from_schema(name, "", parameters or {"type": "object", "properties": {}}, lambda **given: given)


def names_in(catalog):
    return {each.name: (catalog.spelling(each), catalog.wire_name(each)) for each in catalog}


def assert_callable(catalog):
    for each in catalog:
        spelling, wire_name = catalog.spelling(each), catalog.wire_name(each)
        function = ast.parse(f"{spelling}()").body[0].value.func
        assert isinstance(function, ast.Name | ast.Attribute)
        assert catalog.get(ast.unparse(function)) is catalog.by_wire_name(wire_name) is catalog.named(each.name) is each
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", wire_name)


def test_awkward_names_can_each_be_called():
    catalog = Catalog(map(named, AWKWARD), reserved={"answer"})
    assert_callable(catalog)
    names = names_in(catalog)
    assert [names[name][0] for name in ("get_sum", "get.sum", "import", "3d")] == [
        "get_sum",
        "get.sum",
        "import_",
        "_3d",
    ]
    assert [names[name][1] for name in ("get_sum", "get-sum")] == ["get_sum", "get-sum"]
    assert catalog.get("answer") is None


def test_aliases_are_distinct_and_do_not_depend_on_order():
    chance = random.Random(1)
    for _ in range(200):
        pieces = ["a", "-", "_", ".", " ", "1", "if", "ﬁ", "fi", "é", "e\u0301", "\u0301", "²", "．", "y" * 62]  # noqa: RUF001
        names = sorted(
            {"".join(chance.choices(pieces, k=chance.randint(1, 3))) + "a" * chance.randint(0, 1) for _ in range(30)}
        )
        tools = [named(name) for name in names if name.strip()]
        catalog = Catalog(tools, reserved={"a"})
        assert_callable(catalog)
        assert names_in(Catalog(reversed(tools), reserved={"a"})) == names_in(catalog)


def test_plain_names_stay_and_a_free_alias_is_plain():
    assert list(Catalog(map(named, ["max", "math.sqrt", "my-server.get-sum"])).spellings) == [
        "max",
        "math.sqrt",
        "my_server.get_sum",
    ]


def test_a_subset_keeps_its_aliases():
    catalog = Catalog(map(named, AWKWARD))
    subset = catalog.only(["get-sum", "import_"])
    assert names_in(subset) == {name: names_in(catalog)[name] for name in ("get-sum", "import")}
    assert (len(subset), subset.get("get_sum"), len(catalog)) == (2, None, len(AWKWARD))
    with pytest.raises(SurefootError, match="Did you mean 'file'"):
        catalog.only(["fille"])


def test_bare_functions_are_wrapped_and_bad_lists_refused():
    def stock(item: str): ...

    class Shop:
        @tool
        def refund(self): ...

    assert Catalog([stock]).get("stock").function is stock
    with pytest.raises(SurefootError, match="Two tools are named 'stock'"):
        Catalog([stock, named("stock")])
    with pytest.raises(SurefootError, match="from an instance"):
        Catalog([Shop.refund])


def test_parameters_that_python_cannot_spell():
    made = named("send", {"properties": {"from": {}, "reply-to": {}, "ﬁle": {}}, "required": ["from"]})
    bound, problems = bind(made, [], {"from_": 1, "reply_to": 2, "file": 3})
    assert (prepare(made, bound, None)(), problems) == ({"from": 1, "reply-to": 2, "ﬁle": 3}, [])
    assert bind(made, [], {"from": 1}) == ({"from": 1}, [])
    assert bind(made, [], {})[1] == [("missing-argument", "send() needs 'from_'. Add from_=...")]
    assert bind(made, [], {"from": 1, "from_": 2})[1][0][0] == "repeated-argument"


def test_an_alias_never_takes_a_real_parameter_name():
    assert bind(named("send", {"properties": {"from": {}, "from_": {}}}), [], {"from_": 1}) == ({"from_": 1}, [])


def test_required_parameters_come_first_by_position():
    made = named("find", {"properties": {"limit": {}, "text": {}}, "required": ["text"]})
    assert bind(made, ["fig", 5], {}) == ({"text": "fig", "limit": 5}, [])


def test_all_binding_problems_come_together():
    @tool
    def order(item, quantity=1, *, address): ...

    assert bind(order, [1, 2, 3], {"item": 4, "adress": 5})[1] == [
        (
            "too-many-arguments",
            "order() takes at most 2 by position (item, quantity), but is given 3. Pass by name: address.",
        ),
        ("repeated-argument", "order() is given 'item' twice. Give it once."),
        ("unknown-argument", "order() has no parameter 'adress'. Did you mean 'address'?"),
        ("missing-argument", "order() needs 'address'. Add address=..."),
    ]


@pytest.mark.parametrize(
    ("schema", "taken"),
    [
        ({"type": "object"}, True),
        ({"type": "object", "additionalProperties": False}, False),
        ({"properties": {}}, False),
        ({"properties": {"a": {}}}, False),
        ({"properties": {"a": {}}, "additionalProperties": True}, True),
        ({"properties": {"a": {}}, "additionalProperties": {}}, True),
        ({"oneOf": [{"properties": {"a": {}}, "required": ["a"]}, {"properties": {"other": {}}}]}, True),
    ],
)
def test_unlisted_arguments(schema, taken):
    bound, problems = bind(named("t", schema), [], {"other": 1})
    assert (bound == {"other": 1}, not problems) == (taken, taken)
