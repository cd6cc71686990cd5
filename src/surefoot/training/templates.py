"""English for synthetic goals: names as they are said, and templates with choices."""

import random
import re


def spoken(name: str) -> str:
    """`unitPrice` and `unit_price` are both "unit price"."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name))
    return " ".join(words).lower() or name.strip() or "value"


def say(rng: random.Random, template: str, /, **values: object) -> str:
    """`[a|b|]` is one of its choices. `{name}` is a value, which is put in last, so it stays text."""
    while (chosen := re.sub(r"\[([^\[\]]*)\]", lambda part: rng.choice(part[1].split("|")), template)) != template:
        template = chosen
    return template.format(**values)
