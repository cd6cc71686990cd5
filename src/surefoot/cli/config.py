"""Reading surefoot.toml, and flags, into settings: JSON data with absolute paths, which a run can keep."""

import math
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from surefoot.errors import SurefootError
from surefoot.util.english import suggest

FILE = "surefoot.toml"
LAST = "last"  # Stands for the newest run's id.
_IN_ENVIRONMENT = ("model", "store", "cluster", "dir", "tools", "mcp", "strategy", "approve", "budget", "webhook")
VARIABLES = {f"SUREFOOT_{key.upper()}": key for key in _IN_ENVIRONMENT}
Settings = dict[str, Any]
Reader = Callable[[Any, str], Any]  # From a value and its key to the value as it is kept.


def from_toml(text: str) -> Settings:
    try:
        return settings_of(tomllib.loads(re.sub(r"\r\n?", "\n", text)))
    except tomllib.TOMLDecodeError as error:
        raise SurefootError(f"{FILE} is not valid TOML: {error}. Correct that line.") from None
    except RecursionError:
        raise SurefootError(f"{FILE} is nested too deeply. Keep to the documented settings.") from None
    except SurefootError as error:
        raise SurefootError(f"{FILE}: {error}") from None


def from_environment() -> Settings:
    settings: Settings = {}
    for variable, key in VARIABLES.items():
        if text := os.environ.get(variable, "").strip():
            try:
                value: Any = text.split(os.pathsep) if key in ("tools", "mcp") else text
                settings |= settings_of({key: amounts([text], "tokens=50000") if key == "budget" else value})
            except SurefootError as error:
                raise SurefootError(f"{variable}: {error}") from None
    return settings


def settings_of(given: Mapping[str, Any]) -> Settings:
    settings: Settings = _SETTINGS(given, "")
    return settings


def merged(*layers: Settings) -> Settings:
    """Layers of settings as one.

    Later layers win. A budget, limits, the cluster, memory, toolsets and the policy are merged name by name.
    """
    settings: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            if key in ("budget", "limits", "cluster"):
                settings[key] = settings.get(key, {}) | value
            elif key == "memory" and value is not False:
                settings[key] = (settings.get(key) or {}) | value
            elif key in ("toolsets", "policy"):
                earlier = settings.get(key, {})
                settings[key] = earlier | {name: earlier.get(name, {}) | each for name, each in value.items()}
            elif not (key == "critic" and value is True and settings.get(key)):  # --critic keeps its settings.
                settings[key] = value
    return settings


def picked(settings: Settings, *names: str) -> Settings:
    return {name: settings[name] for name in names if name in settings}


def amounts(pairs: Iterable[str], example: str) -> dict[str, float]:
    """Parse named amounts, such as "tokens=50000", or several such with commas between."""
    found = {}
    for pair in (pair for text in pairs for pair in re.split(r"[,\s]+(?=[a-z_-]+\s*=)", text.strip())):
        name, _, text = pair.partition("=")
        if (amount := number(text)) is None:
            raise SurefootError(f"{pair!r:.80} is not a name and a number. Write it like {example}.")
        found[name.strip().replace("-", "_")] = amount
    return found


def number(text: str) -> float | None:
    try:
        amount = float(text)
    except ValueError:
        return None
    return None if not math.isfinite(amount) else int(amount) if amount.is_integer() else amount


def _of_type(kind: type | tuple[type, ...], what: str) -> Reader:
    def read(value: Any, key: str) -> Any:
        if type(value) not in (kind if isinstance(kind, tuple) else (kind,)):
            raise SurefootError(f"{key} must be {what}, not {value!r:.80}.")
        return value

    return read


_text = _of_type(str, "text in quotes")
_switch = _of_type(bool, "true or false")
_count = _of_type(int, "a whole number")
_amount = _of_type((int, float), "a number")


def _path(value: Any, key: str) -> str:
    if not _text(value, key).strip() or "\0" in value:
        raise SurefootError(f"{key} must be a path, not {value!r:.80}.")
    return os.path.abspath(os.path.expanduser(str(value)))


def _store(value: Any, key: str) -> str:
    return str(value) if _text(value, key) == ":memory:" or "://" in value else _path(value, key)


def _model(value: Any, key: str) -> str:
    provider, _, source = _text(value, key).strip().partition(":")
    is_folder = provider == "local" and source and os.path.exists(os.path.expanduser(source))
    return f"local:{_path(source, key)}" if is_folder else str(value)


def _secret_names(value: Any, key: str) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) and name.isidentifier() for name in names):
        # What stands there may be a secret itself, so it is not repeated.
        raise SurefootError(f'{key} takes the names of environment variables, such as ["MAIL_KEY"], never values.')
    return names


def _secret_name(value: Any, key: str) -> str:
    return _secret_names([value], key)[0]


def _several(read: Reader) -> Reader:
    return lambda value, key: [read(each, key) for each in (value if isinstance(value, list) else [value])]


def _by_name(read: Reader) -> Reader:
    def read_all(value: Any, key: str) -> Settings:
        return {name: read(each, f"{key}.{name}") for name, each in _of_type(dict, "a table")(value, key).items()}

    return read_all


def _table(**readers: Reader) -> Reader:
    def read(value: Any, key: str) -> Settings:
        prefix = key and f"{key}."
        for name in _of_type(dict, "a table")(value, key):
            if name not in readers:
                raise SurefootError(f"There is no setting {prefix + name!r:.80}.{suggest(name, readers, 'There are')}")
        return {name: readers[name](each, prefix + name) for name, each in value.items()}

    return read


def _one_of(*choices: str) -> Reader:
    def read(value: Any, key: str) -> Any:
        if _text(value, key) not in choices:
            raise SurefootError(f"{key} cannot be {value!r:.80}.{suggest(value, choices, 'It may be')}")
        return value

    return read


def _strategy(value: Any, key: str) -> str:
    from surefoot.strategies import spelled

    return spelled(_text(value, key))


def _toolsets(value: Any, key: str) -> Any:
    """Read `toolsets`. A list of names turns them on as they are, and a table for one turns it on with settings."""
    if isinstance(value, str | list):
        value = {name: {} for each in _texts(value, key) for name in each.replace(",", " ").split()}
    return _table(
        shell=_table(
            timeout=_amount,
            output_bytes=_count,
            network=_switch,
            sandbox=_switch,
            env=_by_name(_text),
            secrets=_secret_names,
            readable=_several(_path),
        ),
        code=_table(),
        web=_table(
            search=_text,
            search_url=_text,
            search_key=_secret_name,
            allow_private=lambda value, key: value if isinstance(value, bool) else _texts(value, key),
            hosts=_texts,
            timeout=_amount,
            page_bytes=_count,
        ),
        browser=_table(hosts=_texts, headless=_switch),
    )(value, key)


def _servers(value: Any, key: str) -> str:
    """Read `servers`. Their tables may hold keys, so a run keeps only where they stand."""
    _of_type(dict, "a table for each server")(value, key)
    return os.path.abspath(FILE)


def _openapi(value: Any, key: str) -> Any:
    service = _table(
        document=lambda value, key: value if re.match("https?://", _text(value, key)) else _path(value, key),
        base_url=_text,
        auth=lambda value, key: (_by_name(_secret_name) if isinstance(value, dict) else _secret_name)(value, key),
        headers=_by_name(_text),
        only=_texts,
        paging=_switch,
    )(value, key)
    if "document" not in service:
        raise SurefootError(f"{key} needs a document: the path or URL of its OpenAPI description.")
    return service


def _cluster(value: Any, key: str) -> Any:
    files = dict.fromkeys(("ca", "cert", "key"), _path)
    table = _table(
        address=_text, namespace=_text, queue=_text, api_key=_secret_name, tls=_switch, server_name=_text, **files
    )
    return table({"address": value} if isinstance(value, str) else value, key)


def _memory(value: Any, key: str) -> Any:
    """Read `memory`: its settings if it is on, and else False."""
    if isinstance(value, dict):
        return _table(scope=_text, cache=_switch, tools=_switch)(value, key)
    return {} if _switch(value, key) else False


_texts = _several(_text)
_models = _several(_model)
_rule = _table(
    enabled=_switch,
    effect=_one_of("read", "idempotent", "write"),
    resource=_text,
    approval=_switch,
    timeout=_amount,
    retries=_count,
    max_parallel=_count,
    queue=_text,
    repeatable=_switch,
    untrusted=_switch,
    guarded=_texts,
    description=_text,
    examples=_texts,
    limits=_texts,
)


def _pattern(value: Any, key: str) -> Any:
    if isinstance(value, dict) and value:
        return _table(min=_amount, max=_amount)(value, key)
    return _of_type((str, int, float, bool), "text, a number, true, false, or a table with min or max")(value, key)


def _command(value: Any, key: str) -> Any:
    with suppress(ValueError):
        if shlex.split(_text(value, key)):
            return value
    raise SurefootError(f'{key} must be the first words of a command, such as "git status", not {value!r:.80}.')


def _call_rule(value: Any, key: str) -> Any:
    rule = _table(tool=_text, command=_command, arguments=_by_name(_pattern), reason=_text)(value, key)
    if ("tool" in rule) == ("command" in rule):
        raise SurefootError(f"Each rule of {key} needs either a tool or a command.")
    return rule


def _fresh_for(value: Any, key: str) -> Any:
    """Read `fresh_for`. TOML has no None, so false stands for that."""
    if value is not False and not (type(value) in (int, float) and 0 <= value < math.inf):
        raise SurefootError(f"{key} must be a number of seconds, or false never to read again, not {value!r:.80}.")
    return value


def _webhook(value: Any, key: str) -> Any:
    hook = _table(url=_text, secret=_secret_name)({"url": value} if isinstance(value, str) else value, key)
    if not re.match(r"https?://[^/\s]", hook.get("url", "")):
        raise SurefootError(f"{key} needs a url that starts with http:// or https://.")
    return hook


def _models_by_role(value: Any, key: str) -> Any:
    by_role = _table(planner=_models, executor=_models, critic=_models)
    return (by_role if isinstance(value, dict) else _models)(value, key)


def _critic(value: Any, key: str) -> Any:
    detailed = _table(model=_models, plans=_switch, answers=_switch, results=_several(_text), rounds=_count)
    return (detailed(value, key) or True) if isinstance(value, dict) else _switch(value, key)


def _budget(value: Any, key: str) -> Any:
    from dataclasses import fields

    from surefoot.limits import Budget

    return _table(**{each.name: _amount for each in fields(Budget)})(value, key)


def _limits(value: Any, key: str) -> Any:
    """Read `limits`. Those of plans and of the folder's tools share one table, as their errors name them alike."""
    from dataclasses import fields

    from surefoot.limits import Limits
    from surefoot.toolsets.options import FolderLimits

    limits = _table(**{each.name: _amount for kind in (Limits, FolderLimits) for each in fields(kind)})(value, key)
    for name, amount in limits.items():
        if not 0 < amount < math.inf:
            raise SurefootError(f"The limit {name} must be a number above zero, not {amount}.")
    return limits


_SETTINGS = _table(
    tools=_several(_path),
    dir=_path,
    allow=_texts,
    protect=_texts,
    encoding=_text,
    toolsets=_toolsets,
    mcp=_several(_path),
    servers=_servers,
    openapi=_by_name(_openapi),
    policy=_by_name(_rule),
    model=_models_by_role,
    store=_store,
    cluster=_cluster,
    memory=_memory,
    instructions=_text,
    approve=_one_of("never", "writes", "plan"),
    rules=_table(allow=_several(_call_rule), deny=_several(_call_rule)),
    fresh_for=_fresh_for,
    webhook=_webhook,
    strategy=_strategy,
    critic=_critic,
    undo_on_failure=_switch,
    max_parallel=_count,
    embeddings=_text,
    secrets=_secret_names,
    budget=_budget,
    limits=_limits,
    specialists=_by_name(
        _table(
            description=_text,
            tools=_several(_path),
            use=_texts,
            instructions=_text,
            model=_models,
            url=_text,
            secret=_secret_name,
        )
    ),
)
