"""The `frugal` command."""

import atexit
import gc
import sys
from io import TextIOWrapper
from pkgutil import resolve_name
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from frugal import project
from frugal.cli.output import printable
from frugal.errors import FrugalError

# Where in this package each command is, as a function or a Typer, and its line in `--help`.
COMMANDS = {
    "init": ("init:init", "Write a project of your own."),
    "demo": ("chat:demo", "Play a sample conversation, and show what it costs."),
    "chat": ("chat:chat", "Talk to the agent."),
    "ask": ("questions:ask", "Answer a file of questions."),
    "route": ("questions:route", "Show which tier would take each message, and why."),
    "import": ("importing:import_file", "Bring a shop's data in from a file."),
    "doctor": ("doctor:doctor", "Check the settings, tools, `notify` and models."),
    "eval": ("evals:evaluate", "Run cases in a scratch copy of the shop."),
    "replay": ("replay:replay", "Show what would be saved on recorded conversations."),
    "serve": ("serve:serve", "Serve the project on LangGraph's development server."),
    "token": ("serve:token", "Issue a token for the server and its pages."),
    "approvals": ("staff:approvals", "Decide the actions that wait for staff."),
    "tickets": ("staff:tickets", "Answer the conversations that were handed off."),
    "threads": ("threads:threads", "List, show, export and expire conversations."),
    "forget": ("threads:forget", "Remove a customer's conversations."),
    "costs": ("reports:costs", "Show what was spent and saved."),
    "learned": ("reports:learned", "Show what was learned from a shop's conversations."),
}
PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}
CHECK = "Check FRUGAL_HOME, FRUGAL_DATABASE_URL and any path given."


class _LazyGroup(TyperGroup):
    """Imports a command only when it is run, so that `frugal --help` is instant."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in COMMANDS:
            found = resolve_name(f"{__name__}.{COMMANDS[name][0]}")
            holder = typer.Typer(**PLAIN)
            if isinstance(found, typer.Typer):
                holder.add_typer(found, name=name)
            else:
                holder.command(name)(found)
            self.add_command(typer.main.get_group(holder).commands[name])
        return super().resolve_command(ctx, args)


def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A customer-service agent with a very small model bill."""
    if version:
        from importlib import metadata

        print("frugal-agent", metadata.version("frugal-agent"))


def build() -> typer.Typer:
    """The library's commands, and the `commands` in each domain's `commands.py`."""
    cli = typer.Typer(cls=_LazyGroup, pretty_exceptions_enable=False, **PLAIN)
    cli.callback(invoke_without_command=True, no_args_is_help=True)(_options)
    for name, (_, summary) in COMMANDS.items():
        cli.command(name, help=summary)(lambda: None)  # replaced when it is run
    for module in project.parts("commands"):
        cli.add_typer(module.commands)
    return cli


def main() -> None:
    gc.set_threshold(20_000)  # at the usual 700, collecting is a sixth of the start-up
    atexit.register(gc.freeze)  # nor is there any need to collect on the way out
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
