"""The public names of `frugal`."""

import ast
import dataclasses
import inspect
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import pytest

import frugal

MANUAL = (Path(__file__).parents[1] / "docs/api.md").read_text()


def docstring_of(name):
    """A class's or a function's own, or the string under an assignment."""
    body = ast.parse(inspect.getsource(import_module(frugal._MODULE_OF[name]))).body
    for node, following in pairwise([*body, None]):
        if getattr(node, "name", None) == name:
            return ast.get_docstring(node)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return isinstance(following, ast.Expr) and following.value.value
    return None


def test_each_name_has_a_docstring_and_a_line_in_the_manual():
    assert 0 < len(frugal.__all__) <= 45
    assert all(getattr(frugal, name) is not None for name in frugal.__all__)
    assert [name for name in frugal.__all__ if not docstring_of(name)] == []
    names = [*frugal.__all__, *(each.name for each in dataclasses.fields(frugal.Plan))]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_another_name_is_refused():
    with pytest.raises(ImportError):
        from frugal import Payer  # noqa: F401


def test_the_commands_are_listed_without_loading_what_they_need():
    listing = "import sys, frugal.cli; frugal.cli.build(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert "frugal.cli" in loaded
    assert not {"langgraph", "langchain_core", "sqlalchemy", "pydantic"} & set(loaded)
