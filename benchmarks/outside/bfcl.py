"""The odd-numbered conversations of BFCL's `multi_turn_base`, on its own classes and under its own checker."""

import json
import sys
import uuid
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.outside.episode import ToolSpec

_DATA = "BFCL_v4_multi_turn_base.json"
_BACKEND = "bfcl_eval.eval_checker.multi_turn_eval"
_TYPES = {"dict": "object", "float": "number"}

# Every other tool is a change, `cd` and the logins too. None names a resource, since the tools of a class share a
# current folder or a login. So a change keeps its place among all other calls.
_READ_PREFIXES = ("get_", "list_", "search_", "display", "estimate_", "find")
_READS = {
    *("cat", "diff", "du", "grep", "ls", "pwd", "sort", "tail", "wc", "view_messages_sent", "filter_stocks_by_price"),
    *("notify_price_change", "compute_exchange_rate", "retrieve_invoice", "verify_traveler_information"),
    *("check_tire_pressure", "gallon_to_liter", "liter_to_gallon"),
}
# As in a shell, the same call means something else once the folder, the car or the login is in another state.
_REPEATABLE_CLASSES = ("GorillaFileSystem", "VehicleControlAPI")
_SESSION_WORDS = ("login", "logout", "authenticate")


class Bfcl:
    """The benchmark, from a checkout of ShishirPatil/gorilla or a folder that holds the package `bfcl_eval`."""

    def __init__(self, folder: Path) -> None:
        roots = [each for each in (folder, folder / "berkeley-function-call-leaderboard") if _has_data(each)]
        if not roots:
            raise ValueError(f"{folder} has no bfcl_eval/data/{_DATA}. Name a checkout of ShishirPatil/gorilla.")
        sys.path.insert(0, str(roots[0].resolve()))
        self._data = roots[0] / "bfcl_eval" / "data"
        self._entries = _odd_rows(self._data / _DATA)
        self._gold = _odd_rows(self._data / "possible_answer" / _DATA)
        self.numbers = sorted(self._entries)

    def episode(self, number: int, ask_customer: Any = None) -> "BfclEpisode":
        entry = self._entries[number]
        files = import_module("bfcl_eval.constants.executable_backend_config").MULTI_TURN_FUNC_DOC_FILE_MAPPING
        tools = [
            _spec(owner, document)
            for owner in entry["involved_classes"]
            for document in _rows(self._data / "multi_turn_func_doc" / files[owner])
        ]
        return BfclEpisode(entry, self._gold[number]["ground_truth"], tools)


class BfclEpisode:
    """A conversation whose messages are fixed. BFCL gives a model with tool calling no system prompt."""

    policy = ""
    is_over = False

    def __init__(self, entry: dict[str, Any], gold: list[list[str]], tools: list[ToolSpec]) -> None:
        self.tools, self.gold = tools, gold
        self.messages = ["\n\n".join(message["content"] for message in turn) for turn in entry["question"]]
        self._entry = entry
        self._calls: list[list[str]] = []  # By turn.
        _, instances = import_module(f"{_BACKEND}.multi_turn_utils").execute_multi_turn_func_call(
            [], entry["initial_config"], entry["involved_classes"], _new_name(), entry["id"]
        )
        self.methods = {
            tool.name: getattr(each, tool.name)
            for tool in tools
            for each in instances.values()
            if hasattr(each, tool.name)
        }

    def begin_turn(self) -> None:
        self._calls.append([])

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        # The checker evaluates this text, so a model's names for arguments stay inside quotes.
        self._calls[-1].append(f"{tool}(**{arguments!r})")
        try:
            result = self.methods[tool](**json.loads(json.dumps(arguments)))
        except Exception as error:
            result = {"error": str(error)}
        return json.loads(json.dumps(result, default=_as_json))

    async def respond(self, reply: str | None) -> str | None:
        if len(self._calls) == len(self.messages):
            return None
        self.begin_turn()
        return self.messages[len(self._calls) - 1]

    def fault(self) -> str:
        """The checker's verdict on the turns so far."""
        check = import_module(f"{_BACKEND}.multi_turn_checker").multi_turn_checker
        made = [[calls] if calls else [] for calls in self._calls]
        verdict = check(made, self.gold[: len(made)], self._entry, "multi_turn_base", _new_name())
        if verdict["valid"]:
            return ""
        details = verdict.get("details", {})
        found = details.get("differences") or details.get("missing_items") or ""
        return f"{verdict['error_message']} {found!s:.1500}\nThe gold calls, by turn: {self.gold}"


def _new_name() -> str:
    """BFCL keeps each state in a global that is named after the model, so a new name gives a fresh state."""
    return f"state_{uuid.uuid4().hex}"


def _as_json(value: Any) -> Any:
    return float(value) if hasattr(value, "__float__") else str(value)


def _has_data(root: Path) -> bool:
    return (root / "bfcl_eval" / "data" / _DATA).is_file()


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def _odd_rows(path: Path) -> dict[int, dict[str, Any]]:
    return {number: row for row in _rows(path) if (number := int(row["id"].rpartition("_")[2])) % 2}


def _spec(owner: str, document: dict[str, Any]) -> ToolSpec:
    name = document["name"]
    reads = owner == "MathAPI" or name in _READS or name.startswith(_READ_PREFIXES) or name.endswith("_login_status")
    repeatable = not reads and (owner in _REPEATABLE_CLASSES or any(word in name for word in _SESSION_WORDS))
    returns = _fields(_schema(document["response"])) if document.get("response", {}).get("properties") else None
    return ToolSpec(name, document["description"], _schema(document["parameters"]), reads, repeatable, returns)


def _fields(part: Any) -> Any:
    """A schema's names and types without its prose, as a function's return annotation gives them."""
    if not isinstance(part, dict):
        return part
    return {key: _fields(value) for key, value in part.items() if key != "description" or isinstance(value, dict)}


def _schema(part: Any) -> Any:
    """JSON Schema, from BFCL's dialect of it."""
    if isinstance(part, list):
        return list(map(_schema, part))
    if not isinstance(part, dict):
        return part
    return {
        key: _TYPES.get(value, value) if key == "type" and isinstance(value, str) else _schema(value)
        for key, value in part.items()
    }
