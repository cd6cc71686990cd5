"""What must hold of each parser, whatever the text. benchmarks/fuzz.py hunts for text that breaks it."""

import json
import types
from collections.abc import Mapping
from contextlib import suppress

from shop_tools import ROWS

from surefoot import Limits, tool
from surefoot.evaluator.calls import Failed, Outcome
from surefoot.evaluator.compiler import Scope
from surefoot.evaluator.evaluation import Evaluation
from surefoot.executors.registry import FORMS
from surefoot.plan.check import CheckContext, check
from surefoot.plan.program import Program
from surefoot.plan.sites import ToolScope, reserved_names
from surefoot.plan.taint import Flows
from surefoot.planners.replies import plan_in, plan_so_far
from surefoot.tools.catalog import Catalog
from surefoot.values.codec import decode, encode, for_plan, plain, readable
from surefoot.values.preview import preview
from surefoot.values.types import NotAValue

LIMITS = Limits(seconds=0.02, passes=300, steps=100, memory_mb=100, value_mb=2, digits=3000)
_READ = tool(lambda x=0: x, name="read", effect="read", untrusted=True)
_WRITE = tool(lambda x=0, y=0: x, name="write", resource="r:{x}", guarded=["x"])
VOCABULARY = ToolScope(Catalog([_READ, _WRITE], reserved_names(FORMS)), FORMS)
OWNERS = {  # A value of each type whose methods are worth trying.
    "str": "'a {} b'",
    "list": "[2, 1]",
    "dict": "{'a': 1}",
    "set": "{1, 2}",
    "Decimal": "Decimal('1.5')",
    "DictReader": "csv.DictReader(['a', '1'])",
    "DictWriter": "csv.DictWriter(StringIO(), ['a'])",
    "Fraction": "Fraction(1, 3)",
    "Hash": "hashlib.md5()",
    "NamedTuple": "namedtuple('P', 'keys write')(1, [])",
    "ParseResult": "urllib.parse.urlparse('a://b/c')",
    "PosixPath": "pathlib.Path('a/b.c')",
    "Random": "random.Random(1)",
    "SequenceMatcher": "difflib.SequenceMatcher(None, 'ab', 'b')",
    "StringIO": "StringIO('a')",
    "Template": "string.Template('$a')",
    "UUID": "uuid.NAMESPACE_DNS",
    "Writer": "csv.writer(StringIO())",
}
# With any of these in hand, a plan would be one attribute away from the whole interpreter.
_ESCAPES = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(types.GeneratorType, types.FrameType, types.CodeType, types.TracebackType, types.GenericAlias),
)


def replies(text):
    block = plan_in(text)
    assert block is None or block.text.endswith("\n")
    plan_so_far(text)


def plans(text):
    checked = check(text, VOCABULARY, LIMITS, CheckContext(), whole=False)
    if checked.problems:
        return None
    program, scope = Program.of(checked), Scope()
    Flows(program, {}).guarded()
    evaluation, waiting = Evaluation(program, scope, LIMITS, lambda call: None), []
    while evaluation.end is None:
        wanted, withdrawn = evaluation.advance()
        waiting = [call for call in waiting + wanted if call not in withdrawn]
        if evaluation.end is None:
            assert waiting, "the evaluation waits for nothing"
            call = waiting.pop()
            evaluation.deliver(call, Outcome(decode(encode(next(iter(call.arguments.values()), 1)))))
    if isinstance(evaluation.end, Failed):
        # Those would be the evaluator's own slips, passed off as the plan's.
        error = evaluation.end.error
        assert not any(word in str(type(error)) for word in ("greenlet", "SystemError"))
        assert not isinstance(error, UnboundLocalError) or "def " in text or "lambda" in text
    for value in scope.names.values():
        _assert_harmless(value, [500])
        preview(value)
    return evaluation.end


def _assert_harmless(value, room):
    assert not isinstance(value, _ESCAPES), value
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            if room[0] <= 0:
                return
            room[0] -= 1
            _assert_harmless(item, room)


def values(text):
    with suppress(ValueError, NotAValue):
        value = plain(decode(text))
        try:
            stored = encode(value)
            again = decode(stored.encode().decode())
            assert encode(plain(for_plan(again))) == stored
            json.dumps(readable(value), allow_nan=False)
            preview(value)
        except Exception as error:
            raise AssertionError(f"a value that was read cannot be used: {error!r}") from error


TARGETS = {"replies": replies, "plans": plans, "values": values}


def seeds(target):
    if target == "plans":
        return [
            "x = read(1)\ny = [x]\nanswer(y)",
            "x = 1\ny = x\nwrite(y)",
            "x = 'a'\nfor y in x:\n    x += y",
            "x = {}\nfor y in [1, 2]:\n    if read(y):\n        x[y] = write(y)\n        break\nassert x, x",
            "x = []\ny = lambda x: read(x)\nx.append([y(x) for x in (1, 2)])\nx, *y = x",
            "try:\n    x = read(f'{1:>2}')\nexcept Exception as y:\n    x = y",
            "def y(x, *a, b=1, **c):\n    if x:\n        return y(read(x) - 1)\n    return [a, b, c]\nx = y(2)",
            "def y(x):\n    def z():\n        nonlocal x\n        x = [x]\n        return x\n    return z\nx = y(1)()",
            "@functools.cache\ndef y(z):\n    global x\n    x = write(z)\ny(1)",
            "x = [1, 2]\nwhile x:\n    y = read(x[0])\n    del x[0]\nelse:\n    del y",
            "try:\n    raise ValueError(1) from None\nexcept ValueError as y:\n    raise\nfinally:\n    x = write(1)",
            "match read([1]):\n    case [int(x), *y] if x:\n        pass\n    case {'a': x, **y}:\n        pass",
            "match date(2025, 1, 2):\n    case date(year=x, day=2) as y:\n        x = getattr(y, 'month', type(x))",
            "time.sleep(0)\nx = random.choice([1, 2])\ny = uuid.uuid4()",
        ]
    if target == "replies":
        forms = ["{}", "So:\n```python\n{}\n```\nDone.", "<think>\n{}\n</think>~~~\nanswer(1)\\nx"]
        return [form.format(row["plan"]) for row in ROWS[:6] for form in forms]
    tags = {"text": '"7aCA"', "int": '"0xff"', "float": '"nan"', "dict": "[[1,2]]", "tuple": "[1]", "set": "[1]"}
    tags |= {"frozenset": "[1]", "bytes": '"AA=="', "date": '"2025-01-02"', "datetime": '"2025-01-02T03:04+01:00"'}
    tags |= {"time": '"03:04"', "timedelta": "[1,2,3]", "decimal": '"1.5"', "image": '["image/png","AA=="]'}
    tags |= {"fraction": "[1,3]", "complex": '"1j"', "secret": '"ab"', "row": '[[1],["a"]]'}
    tags |= {"record": '[{"a":null},"m.C",true,["a"],{"b":{"$":"secret","v":"ab"}}]'}
    return [f'[{{"$":"{kind}","v":{content}}},{{"a":[1.5,null,"b"]}}]' for kind, content in tags.items()]
