"""Sets up .venv beside this file, with nothing but Python, and then runs Surefoot or its tests.

python3 dev.py run "a goal" --dir examples/data    # or any other command of `surefoot`
python3 dev.py test                                # on every core; or else give pytest your own arguments
python3 dev.py docs                                # makes docs/reference anew
"""

import hashlib
import importlib
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_EXTRAS = "cluster,downward,embeddings,local,otel,web"
ON_EVERY_CORE = ["--numprocesses", "auto", "--maxprocesses", "8", "--dist", "loadfile"]


def requirements(purpose: str) -> list[str]:
    import tomllib

    groups = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["dependency-groups"]
    if purpose == "test":
        return ["--editable", f"{ROOT}[{TESTED_EXTRAS}]", *groups["test"]]
    if purpose == "lint":
        return groups["lint"]
    return ["--editable", f"{ROOT}[local]" if purpose == "local" else str(ROOT)]


def set_up(purpose: str) -> None:
    """Quick when there is nothing new to install."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")) + bytes(ROOT)
    stamp = ENVIRONMENT / f"{purpose}-{hashlib.sha256(wanted).hexdigest()[:12]}.installed"
    if stamp.exists() and PYTHON.exists():
        return
    print(f"Installing into {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr)
    is_new = not any(ENVIRONMENT.glob("*.installed")) or not PYTHON.exists()
    if is_new and subprocess.call([sys.executable, "-m", "venv", ENVIRONMENT], stdout=sys.stderr):
        sys.exit("Python could not make a virtual environment. On Debian or Ubuntu, install python3-venv.")
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*install, "--constraint", "constraints.txt", *requirements(purpose)], cwd=ROOT, stdout=2):
        sys.exit("The packages could not be installed. pip gives the cause above.")
    stamp.touch()


def install_local_model() -> None:
    with suppress(SystemExit):  # The run that asked for it ends by itself, and says what is missing.
        set_up("local")
    importlib.invalidate_caches()


def surefoot(arguments: list[str]) -> None:
    """Inside .venv. Only the command can tell whether it needs the local model, which is the largest package."""
    sys.path[:] = [each for each in sys.path if each != str(ROOT)]  # A plan may have written a file here.
    from surefoot import cli
    from surefoot.util import extras

    extras.installers["local"] = install_local_model
    cli.main(arguments)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Surefoot needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if arguments[:1] == ["lint"]:
        set_up("test")
        set_up("lint")
        checks = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"])
        commands = [*([PYTHON, "-m", *check] for check in checks), [PYTHON.with_name("lint-imports"), "--no-cache"]]
        return max(subprocess.call(command, cwd=ROOT) for command in commands)
    if arguments[:1] == ["docs"]:
        set_up("test")
        return subprocess.call([PYTHON, "tests/reference.py"], cwd=ROOT)
    if arguments[:1] == ["test"]:
        set_up("test")
        return subprocess.call([PYTHON, "-m", "pytest", *(arguments[1:] or ON_EVERY_CORE)], cwd=ROOT)
    set_up("run")
    if Path(sys.prefix).resolve() == ENVIRONMENT.resolve():
        surefoot(arguments)
        return 0
    command = [str(PYTHON), "-P", str(ROOT / "dev.py"), *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)  # So that Ctrl-C reaches the run alone.
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
