"""Finds the user's project (`app/`, `graphs/` and `nodes/`) at run time, as langgraph.json does."""

import json
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from frugal.errors import FrugalError

_PACKAGE = Path(__file__).parent
_SERVER = "graphs/server.py"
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


def domains(root: Path | None = None) -> list[str]:
    """The names of the folders under `app/domains/` that hold a `domain.py`."""
    return sorted(path.parent.name for path in (root or folder()).glob("app/domains/*/domain.py"))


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


def main_of(names: list[str]) -> str:
    """The domain that runs where none is named."""
    if not names:
        raise FrugalError("The project has no domain. See docs/customising.md to add one.")
    return "shop" if "shop" in names else min(names)


def server_config(root: Path, names: list[str]) -> dict[str, Any]:
    """langgraph.json, for a project with these domains. The graph of a domain that has been
    deleted is left out, and if that was `agent`, the main domain takes its place."""
    try:
        config: dict[str, Any] = json.loads((root / "langgraph.json").read_bytes())
    except ValueError as error:
        raise FrugalError(f"Cannot read {root / 'langgraph.json'} as JSON: {error}.") from None
    listed, source = config.get("graphs", {}), (root / _SERVER).read_text("utf-8")

    def exists(spec: str | dict[str, str]) -> bool:
        """The server's module has a graph for each domain, and any that its own code names."""
        return _SERVER not in str(spec) or target_of(spec) in names or target_of(spec) in source

    kept = {graph: spec for graph, spec in listed.items() if exists(spec)}
    if "agent" in listed or not kept:
        kept.setdefault("agent", f"./{_SERVER}:{main_of(names)}")
    return config | {"graphs": kept}


def target_of(graph: str | dict[str, str]) -> str:
    """The name that follows the colon in the path of one of langgraph.json's graphs."""
    return (graph if isinstance(graph, str) else graph["path"]).rpartition(":")[2]
