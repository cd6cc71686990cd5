"""Decides which of a folder's files are hidden or read-only: those that hold keys, or run as code outside any sandbox.

The shell's keeper loads this for every command, so it imports little.
"""

import os
import re
import stat
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Literal

Level = Literal["hidden", "read-only"]
Parts = tuple[str, ...]  # A path below the folder, folded.

PRIVATE = ".surefoot"
_RUN_UNASKED = """
    .git .hg .svn .gitconfig .githooks .husky .pre-commit-config.yaml .vscode .idea .cursor .claude .devcontainer
"""
_IMPORT = re.compile(
    r"^[ \t]*(?:import|from(?= +[\w.]+ +import))[ \t]+([\w.]+(?: +as +\w+)?(?:, *[\w.]+)*)", re.MULTILINE
)
_MODULE = re.compile(r"([^./]+)(?:/__init__)?(?:\.[^./]+)?\.(?:py|pyc|so|pyd)")


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


class Patterns:
    """A set of path patterns.

    One with no slash is a name at any depth; any other is a path from the folder. Each covers all below it.
    """

    def __init__(self, patterns: Iterable[str], root: Path | None = None, widely: bool = False) -> None:
        """With `widely`, "/a" is also the folder's own a, as in .gitignore. That suits what is to be hidden."""
        names, paths = [], []
        for pattern in patterns:
            if widely and pattern.startswith("/") and pattern.strip("/"):
                paths += _globs(folded(pattern).strip("/"))
            if root and os.path.isabs(pattern := os.path.expanduser(pattern)):
                for path in map("/".join, _inside(root, [pattern]) - {()}):
                    paths += [re.escape(path) + r"\Z", *(_globs(path) if "*" in path else ())]
            elif "/" in (pattern := folded(pattern).replace("\\", "/").rstrip("/")):
                paths += _globs(pattern.removeprefix("./"))
            else:
                names.append(translate(pattern))
        self._name, self._path = (re.compile("|".join(each) or "(?!)") for each in (names, paths))

    def name(self, parts: Parts) -> bool:
        """Whether one is this very path."""
        return bool(self._name.match(parts[-1]) or self._path.match("/".join(parts)))

    def cover(self, parts: Parts) -> bool:
        return any(map(self.name, _lineage(parts)))


def _globs(pattern: str) -> list[str]:
    """A glob's regular expressions. As in .gitignore, "**/" may also stand for no folder."""
    head, deep, rest = pattern.partition("**/")
    forms = [head + way + rest.replace("**/", inner) for way in ("", deep) for inner in ("", deep)]
    return list(map(translate, dict.fromkeys(forms)))


_run_unasked = Patterns(_RUN_UNASKED.split())


class Protection:
    """Tells how each path in a folder is protected."""

    def __init__(self, root: Path, allow: Iterable[str], protect: Iterable[str]) -> None:
        self.root = root
        self._allow, self._protect = Patterns(allow, root), Patterns(protect, root, widely=True)
        self._homes = _inside(root, [os.path.expanduser("~")])
        self.refresh()

    def refresh(self) -> None:
        """Look again at what this process runs, as it may have imported more."""
        self._import_roots = _inside(self.root, sys.path)
        self._taken_names = _module_names(tuple(sys.path)) if self._import_roots else frozenset()
        in_use = set(_code_in_use())
        named = self._imported_later(in_use)
        self._named_modules = _inside(self.root, named)
        code = _inside(self.root, in_use | set(filter(os.path.exists, named))) - {()}
        self._code = code | {(*parts[:-1], "__pycache__") for parts in code if parts[-1].endswith(".py")}
        self._linked_keys = _inside(self.root, map(os.path.realpath, _links_to_keys(self.root)))
        self._folders: dict[Parts, Level | None] = {(): None}

    def level(self, name: str) -> Level | None:
        """The protection of a path below the folder, by itself or by a folder that it is in."""
        parts = tuple(folded(name).split("/"))
        if PRIVATE in parts:
            return "hidden"
        known, above = self._folders, None
        for folder in [parts[:-1]] if parts[:-1] in known else _lineage(parts[:-1]):
            if folder not in known:
                known[folder] = _stricter(above, self._own_level(folder))
            above = known[folder]
        level = _stricter(above, self._own_level(parts))
        return None if level is None or self._allow.cover(parts) else level

    def hides_content(self, path: Path) -> bool:
        """Whether a file in the folder is hidden for what it holds, whatever its name."""
        return holds_private_key(path) and not self._allow.cover(Path(folded(str(path.relative_to(self.root)))).parts)

    def _imported_later(self, in_use: set[str]) -> set[str]:
        """Where the imports of code in the folder would look for a neighbour. They may not have run yet."""
        prefix = os.path.join(self.root, "")
        files = {os.path.realpath(path) for path in in_use if any(form.startswith(prefix) for form in _forms(path))}
        waiting = [path for path in files if path.endswith(".py") and "-packages" not in path]
        found: set[str] = set()
        while waiting:
            folder = os.path.dirname(file := waiting.pop())
            for name in _imports(file) - sys.stdlib_module_names:
                place = os.path.join(folder, name)
                for path in {place, f"{place}.py"} - found:
                    found.add(path)
                    waiting += [path] if os.path.isfile(path) else []
        return found

    def _own_level(self, parts: Parts) -> Level | None:
        is_setting = parts[-1].startswith(".") and parts[:-1] in self._homes
        if is_setting or is_key_name(parts[-1]) or parts in self._linked_keys or self._protect.name(parts):
            return "hidden"
        if parts[-1] == "config" and ".git" in parts:  # A remote's address may hold a token.
            return "hidden"
        return "read-only" if _run_unasked.name(parts) or parts in self._code or self._shadows(parts) else None

    def _shadows(self, parts: Parts) -> bool:
        """Whether this process could import it in the place of another module, or of one that is missing."""
        for folder in (parts[:-1], parts[:-2]):
            if found := _MODULE.fullmatch("/".join(parts[len(folder) :])):
                is_taken = folder in self._import_roots and found[1] in self._taken_names
                if is_taken or (*folder, found[1]) in self._named_modules:
                    return True
        return False


def _stricter(one: Level | None, other: Level | None) -> Level | None:
    return "hidden" if other == "hidden" else one or other


def _imports(file: str) -> set[str]:
    try:
        text = Path(file).read_bytes().replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return set()
    return {name for line in _IMPORT.findall(text) for name in re.findall(r"(?:^|,)\s*(\w+)", line)}


def _links_to_keys(root: Path) -> Iterator[str]:
    with suppress(OSError), os.scandir(root) as entries:
        yield from (entry.path for entry in entries if entry.is_symlink() and is_key_name(folded(entry.name)))


def _lineage(parts: Parts) -> Iterator[Parts]:
    return (parts[:length] for length in range(1, len(parts) + 1))


def _inside(root: Path, paths: Iterable[str]) -> set[Parts]:
    """Those of the paths that are in the folder, both as they are spelled and as they really are."""
    prefix = os.path.join(root, "")
    forms = (form for path in paths for form in _forms(os.path.abspath(path)) if (form + os.sep).startswith(prefix))
    return {Path(folded(form[len(prefix) :])).parts for form in forms}


@cache
def _forms(path: str) -> set[str]:
    folder, name = os.path.split(path)
    return {path, os.path.join(os.path.realpath(folder), name), os.path.realpath(path)}


def _code_in_use() -> Iterator[str]:
    yield from (sys.prefix, sys.base_prefix, *filter(os.path.isabs, os.get_exec_path()))
    for module in list(sys.modules.values()):
        # Not by getattr, which would wake a module that loads lazily.
        file = vars(module).get("__file__") if type(module) is type(sys) else None
        if isinstance(file, str) and os.path.isabs(file):
            yield file
            if file.endswith("__init__.py"):
                yield os.path.dirname(file)


@cache
def _module_names(import_path: tuple[str, ...]) -> frozenset[str]:
    import pkgutil

    sites = [place for place in import_path if place.endswith("-packages")]
    installed = (module.name for module in pkgutil.iter_modules(sites))
    return frozenset(map(folded, {*sys.stdlib_module_names, *installed, "sitecustomize", "usercustomize"}))


# Key files, recognised by their names or by the private key that they hold

_SETTINGS = r"(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|plist|tfvars|pickle)"
_STAGE = r"(?:[-_. ](?:prod|production|dev|development|local|stage|staging|test|live))*"
_KEY_FILE = re.compile(
    rf"""
    \.env.* | .*\.env{_STAGE} | env(?=\.){_STAGE} | \.flaskenv | \.dev\.vars.*
    | [._]netrc | \.(?:npmrc|pypirc|pgpass|my\.cnf|s3cfg|boto|htpasswd|dockercfg|git-credentials|vault-token|token)
    | \.(?:ssh|gnupg|aws|azure|kube|docker) | kubeconfig(?:\.ya?ml)? | rclone\.conf
    | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | .*\.(?:key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfstate|secrets?)
    | surefoot\.toml | \.?mcp\.json | claude_desktop_config\.json | terraform\.tfvars
    | \.?(?:secrets|credentials){_STAGE} | \.secret
    | \.?(?:secrets?|credentials|creds|passwords?){_STAGE}\.(?:txt|csv|xlsx) | (?:.*[-_. ])?passwords\.(?:csv|json)
    | (?:.*[-_. ])?(?:secrets?|credentials?|creds|service[-_]?account(?:[-_]?key)?){_STAGE}\.{_SETTINGS}
    | (?:.*[-_. ])?(?:token|(?:api|access|secret|private)[-_ ]?keys?){_STAGE}\.(?:txt|csv|{_SETTINGS})
    | client_secret.*\.json | \.?(?:o?auth|(?:api|access|o?auth|refresh)[-_ ]?tokens){_STAGE}\.{_SETTINGS}
    """,
    re.VERBOSE | re.DOTALL,
)
_SAMPLE = re.compile(rf".*[-_.](?:example|sample|template|dist)(?:\.(?:env|{_SETTINGS}))?|(?:example|sample)[-_.].*")
# What editors, file managers and people add to the name of a copy: at its start, at its end, or before its ending.
_COPY_MARKS = [
    re.compile(mark)
    for mark in (
        r"^(?:\.?#|\._|copy of )|[~#]$",
        r"^\.(?=.*\.(?:sw[a-p]|un)$)|\.(?:sw[a-p]|un)$",
        r"(?:[-_. ]+(?:bak|bk|bkp|backup|old|orig|save|copy|tmp|new|gz|~?\d+)| ?\(\d+\))(?=(?:\.[a-z]\w*)?$)",
        r"(?<=.)\.txt$",
    )
]
_PRIVATE_KEY = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_HOLDS_KEY = re.compile(rb'^%b\r?$|"private_key" *: *"%b' % (_PRIVATE_KEY, _PRIVATE_KEY), re.MULTILINE)
_KEY_ENDINGS = {"", ".pem", ".crt", ".asc", ".priv", ".ovpn", ".json", ".txt", ".bak", ".old"}
_LARGEST_KEY = 20_000
_PAGE = 4_096


def is_key_name(name: str) -> bool:
    """Whether a folded name is that of a key file, or of a copy of one."""
    found = False
    while not _SAMPLE.fullmatch(name):
        found = found or bool(_KEY_FILE.fullmatch(name))
        mark = next((mark for mark in _COPY_MARKS if mark.search(name)), None)
        if mark is None:
            return found
        name = mark.sub("", name)
    return False


def holds_private_key(path: Path) -> bool:
    """Whether a file holds a private key.

    Keys for SSH, TLS and service accounts go by any name. Source files and documents are not looked into.
    """
    if os.path.splitext(path.name.lower().rstrip("~"))[1] not in _KEY_ENDINGS:
        return False
    try:
        status = path.stat()
        # Whole pages may be a database, and closing a handle on that would drop this process's locks.
        is_small = status.st_size < _LARGEST_KEY and status.st_size % _PAGE != 0
        return stat.S_ISREG(status.st_mode) and is_small and bool(_HOLDS_KEY.search(path.read_bytes()))
    except OSError:
        return False
