"""The `frugal` command."""

import sys
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules
from typing import Annotated, cast

import typer

from frugal import project
from frugal.cli.options import printable
from frugal.errors import FrugalError

CHECK = "Check FRUGAL_HOME, FRUGAL_DATABASE_URL and any path given."


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"frugal-agent {version('frugal-agent')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A customer-service agent with a very small model bill."""


def build() -> typer.Typer:
    """Each module of this package that has `commands` adds them, and so does each domain's
    `commands.py`."""
    cli = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    modules = [import_module(f"{__name__}.{each.name}") for each in iter_modules(__path__)]
    for module in modules + project.parts("commands"):
        if commands := getattr(module, "commands", None):
            cli.add_typer(commands)
    return cli


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="replace")
    try:
        build()()
    except FrugalError as error:
        sys.exit(printable(f"frugal: {error}"))
    except Exception as error:
        if not isinstance(error, OSError) and "sql" not in type(error).__module__:
            raise
        cause = str(error).partition("\n")[0]
        sys.exit(f"frugal: {printable(cause)}. {CHECK}")
