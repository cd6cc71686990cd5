"""Heavy dependencies are extras. One that is missing says what to install."""

from importlib.util import find_spec

from surefoot.errors import SurefootError


def require(extra: str, *modules: str, purpose: str = "This") -> None:
    """Raises unless these top-level modules can be imported. It imports none of them."""
    if not all(map(_is_installed, modules)):
        raise SurefootError(f"{purpose} needs an extra: run pip install '.[{extra}]' in Surefoot's checkout.")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The parent of a dotted name.
        return False
    except ValueError:  # It is loaded, with no spec.
        return True
