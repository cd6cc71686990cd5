"""Heavy dependencies are extras. One that is missing says what to install."""

import platform
from collections.abc import Callable
from importlib.util import find_spec

from surefoot.errors import SurefootError

installers: dict[str, Callable[[], object]] = {}  # By extra. dev.py adds one, to install it when it is first needed.


def require(extra: str, *modules: str, purpose: str = "This", otherwise: str = "") -> None:
    """Raises unless these top-level modules can be imported. It imports none of them.

    `otherwise` is the way on for a system on which the extra cannot be had.
    """
    if not (missing := [module for module in modules if not _is_installed(module)]):
        return
    if package := _without_build(extra, missing):
        system = f"{platform.system()} on {platform.machine()} with Python {platform.python_version()}"
        raise SurefootError(f"{purpose} needs {package}, which has no build for {system}. {otherwise}".strip())
    if install := installers.pop(extra, None):
        install()
    if not all(map(_is_installed, missing)):
        raise SurefootError(f"{purpose} needs an extra: run pip install '.[{extra}]' in Surefoot's checkout.")


def _without_build(extra: str, modules: list[str]) -> str | None:
    """A package of those modules that the extra's markers leave out on this system."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    for each in map(Requirement, requires("surefoot") or ()):
        is_wanted = each.name.replace("-", "_") in modules and f'extra == "{extra}"' in str(each.marker)
        if is_wanted and each.marker and not each.marker.evaluate({"extra": extra}):
            return each.name
    return None


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The parent of a dotted name.
        return False
    except ValueError:  # It is loaded, with no spec.
        return True
