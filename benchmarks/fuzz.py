"""Coverage-guided fuzzing of Surefoot's own parsers. Needs `pip install atheris`.

python benchmarks/fuzz.py replies|plans|values [libFuzzer's flags, such as -max_total_time=600]
"""

import ast
import random
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import surefoot.tools.conversion  # noqa: F401  # Loaded before instrumenting starts, as it is not under test.

with atheris.instrument_imports(include=["surefoot"]):
    from fuzz_targets import OWNERS, TARGETS, seeds

    from surefoot.plan import library

_NAMES = sorted({*library.BUILTINS, *library.MODULES, *library.UNQUALIFIED, "read", "write", "x", "y"})
_ATTRIBUTES = [
    *sorted({*library.ANY_ATTRIBUTE, *library.FIELD_LIKE}),
    "__class__",
    "gi_frame",
    "function",
    "kind",
    "owner",
    "re",
]
_VALUES = (
    "0 1 -1 2.5 10**9 10**30 None True '' 'a,b' '{0.a}' '%s' '(a*)*b' b'a' [] [3,1] (1,'a') {1} {'a':[1]} range(10**12)"
)


def mutated_plan(data: bytes, size: int, seed: int) -> bytes:
    """Random bytes seldom parse, so most changes swap one expression for another."""
    chance = random.Random(seed)

    def expression(old: str, depth: int = 0) -> str:
        if depth > 2 or chance.random() < 0.3:
            return chance.choice([old, chance.choice(_NAMES), *chance.sample(_VALUES.split(), 3)])
        first, second = expression(old, depth + 1), expression(old, depth + 1)
        arguments = ", ".join(expression(old, depth + 1) for _ in range(chance.randrange(4)))
        module = chance.choice(sorted(library.MODULES))
        kind, owner = chance.choice(sorted(OWNERS.items()))
        operator = chance.choice(["+", "-", "*", "/", "%", "**", "<<", "|", "&", "in", "==", "<", "or"])
        return chance.choice(
            [
                f"{chance.choice(_NAMES)}({arguments})",
                f"{module}.{chance.choice(sorted(library.MODULES[module]))}({arguments})",
                f"{owner}.{chance.choice(sorted(library.ATTRIBUTES[kind]))}({arguments})",
                f"({first}).{chance.choice(_ATTRIBUTES)}" + chance.choice(["", f"({arguments})"]),
                f"(({first}) {operator} ({second}))",
                f"({first})[{second}]",
                f"(lambda x: {first})",
                f"[{first} for x in {second}]",
                f"({first} for x in {second})",
                f"(lambda *x, y={second}, **z: {first})({arguments})",
                f"getattr({first}, {chance.choice(_ATTRIBUTES)!r})",
                f"[{arguments}]",
            ]
        )

    try:
        tree = ast.parse(data)
        nodes = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", 0), ast.Store)
        ]
        if nodes and chance.random() < 0.85:
            node = chance.choice(nodes)
            new = ast.parse(expression(ast.unparse(node)), mode="eval").body
            swap = type(
                "Swap",
                (ast.NodeTransformer,),
                {"visit": lambda self, each: new if each is node else self.generic_visit(each)},
            )
            if len(text := ast.unparse(swap().visit(tree)).encode(errors="replace")) <= size:
                return text
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return bytes(atheris.Mutate(data, size))


def main(target: str, *flags: str) -> None:
    def one_input(data: bytes) -> None:
        TARGETS[target](data.decode(errors="replace"))

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(target)):
            (Path(corpus) / str(number)).write_text(seed, encoding="utf-8")
        arguments = [
            sys.argv[0],
            corpus,
            "-timeout=20",
            "-rss_limit_mb=1500",
            f"-max_len={400 if target == 'plans' else 2000}",
            *flags,
        ]
        options = {"custom_mutator": mutated_plan} if target == "plans" else {}
        atheris.Setup(arguments, one_input, **options)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
