"""The options and set-up that commands share. `--help` loads this, so nothing here is heavy."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import aclosing, closing, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

import frugal
from frugal import project

if TYPE_CHECKING:
    import sqlalchemy as sa


def _or_main_domain(name: str) -> str:
    return name or project.main_of([*project.domains(), *frugal.load_settings().domains])


Shop = Annotated[str, typer.Option("--shop", help="The shop to work in.")]
DomainName = Annotated[
    str, typer.Option("--domain", callback=_or_main_domain, help="By default, the shop.")
]
OnlyShop = Annotated[str | None, typer.Option("--shop", help="Only this shop's.")]
Customer = Annotated[
    str | None, typer.Option(help="Who is signed in. The sample shop has a default.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")]


@contextmanager
def database() -> Iterator["sa.Connection"]:
    from frugal.storage.database import Database

    with closing(Database(frugal.load_settings().database)) as db, db.begin() as connection:
        yield connection


def open_kit(domain: str) -> "aclosing[frugal.Kit]":
    return aclosing(frugal.Kit(frugal.load_settings(), domain))


def synchronous(command: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    """Lets a command be written as a coroutine."""
    return wraps(command)(lambda *args, **options: asyncio.run(command(*args, **options)))
