"""Finds the user's project (`app/`, `graphs/` and `nodes/`) at run time, as langgraph.json does."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parent
_WIRING = Path("graphs", "agent.py")

# A wheel carries a copy of the sample project. In a clone, the project stands beside the package.
BUNDLED = _PACKAGE / "template" if (_PACKAGE / "template" / _WIRING).exists() else _PACKAGE.parent


@cache
def folder() -> Path:
    """The project that is imported already, or the working folder's, or else the bundled one."""
    imported = getattr(sys.modules.get("graphs.agent"), "__file__", None)
    if imported:
        return Path(imported).parents[1]
    return Path.cwd() if _WIRING.exists() else BUNDLED


def load(module: str) -> ModuleType:
    """One of the project's modules, such as `graphs.agent`."""
    if (root := str(folder())) not in sys.path[:1]:
        sys.path.insert(0, root)
    return import_module(module)


def domains() -> list[str]:
    """The names of the folders under `app/domains/` that hold a `domain.py`."""
    return sorted(path.parent.name for path in folder().glob("app/domains/*/domain.py"))


def part(domain: str, name: str) -> ModuleType | None:
    """An optional module of a domain, such as `commands`: its own, or else that of the package
    that `EXTENDS` names in the domain's `__init__.py`."""
    if domain not in domains():
        return None
    own = load(f"app.domains.{domain}")
    for package in filter(None, [own.__name__, getattr(own, "EXTENDS", None)]):
        if find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
    return None


def parts(name: str) -> list[ModuleType]:
    """This module of every domain that has it."""
    return list(dict.fromkeys(filter(None, (part(domain, name) for domain in domains()))))
