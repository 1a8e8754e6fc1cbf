"""`frugal approvals` and `frugal tickets`: what waits for a person."""

import getpass
import json
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from frugal.cli.options import AsJson, Shop, database, print_json, print_rows, printable
from frugal.errors import FrugalError

if TYPE_CHECKING:
    from frugal.kit import Kit

T = TypeVar("T")

commands = typer.Typer()
approvals = typer.Typer(no_args_is_help=True, help="Actions that wait for staff.")
tickets = typer.Typer(no_args_is_help=True, help="Conversations that were handed off to staff.")
commands.add_typer(approvals, name="approvals")
commands.add_typer(tickets, name="tickets")

OnlyShop = Annotated[str | None, typer.Option("--shop", help="Only this shop's.")]
Staff = Annotated[str | None, typer.Option("--by", help="Your name, for the record.")]
ActionId = Annotated[str, typer.Argument(metavar="ID")]


@approvals.command("list")
def list_approvals(shop: OnlyShop = None, as_json: AsJson = False) -> None:
    """What waits, and any action that a crash left half-way."""
    from frugal.actions import actions
    from frugal.locales import Locales

    with database() as connection:
        found = actions.queue(connection, **({"shop": shop} if shop else {}))
    labels = Locales().page("en")
    for action in found:
        action["call"] = f"{action['tool']} {json.dumps(action['arguments'], ensure_ascii=False)}"
        reasons = action["reasons"] or ()
        action["why"] = "\n".join(labels[f"why_{each['code']}"].format(**each) for each in reasons)
    fields = "id", "shop", "customer", "status", "text", "call", "why", "record", "said_since"
    _print_cases(found, fields, as_json)


@approvals.command()
def approve(
    id_: ActionId, shop: OnlyShop = None, by: Staff = None, as_json: AsJson = False
) -> None:
    """Approve an action, and carry it out."""
    _settle(_action(id_, shop), by or getpass.getuser(), True, as_json)


@approvals.command()
def retry(id_: ActionId, shop: OnlyShop = None, by: Staff = None, as_json: AsJson = False) -> None:
    """Run an action again whose outcome is unknown, once you have seen that it had no effect."""
    _settle(_action(id_, shop), by or getpass.getuser(), True, as_json, retry=True)


@approvals.command()
def reject(id_: ActionId, shop: OnlyShop = None, by: Staff = None, as_json: AsJson = False) -> None:
    """Reject an action."""
    _settle(_action(id_, shop), by or getpass.getuser(), False, as_json)


@approvals.command()
def audit(id_: ActionId, shop: OnlyShop = None, as_json: AsJson = False) -> None:
    """Each step of an action, and who took it."""
    from frugal.actions import actions

    action = _action(id_, shop)
    with database() as connection:
        print_rows(actions.trail(connection, action), ["at", "status", "actor", "detail"], as_json)


def _action(id_: str, shop: str | None) -> dict[str, Any]:
    from frugal.actions import actions

    with database() as connection:
        for action in actions.find(connection, id=id_):
            if shop in (None, action["shop"]):
                return action
    raise FrugalError(f"There is no action {id_!r}. See `frugal approvals list`.")


def _settle(
    action: dict[str, Any], staff: str, yes: bool, as_json: bool, retry: bool = False
) -> None:
    from frugal.actions.approvals import settle

    after = _with_kit(action["domain"], lambda kit: settle(kit, action, staff, yes, retry))
    if as_json:
        print_json(after)
    by = f" by {after['decided_by']}" if after["decided_by"] and not after["applied"] else ""
    if after["status"] == "unknown":
        raise FrugalError(
            f"The outcome is unknown, and it may have been paid or done: {after['detail']}. Check, "
            f"and then `frugal approvals reject {after['id']}` closes it, or `retry` runs it again."
        )
    if after["status"] != ("done" if yes else "rejected"):
        cause = f": {after['detail']}" if after["status"] != "done" and after["detail"] else ""
        doubt = "It may have been paid or done even so. " * bool(cause and after["sent"])
        raise FrugalError(
            f"The action is {after['status']}{by}{cause.rstrip('.')}. {doubt}"
            f"See `frugal approvals audit {after['id']}`."
        )
    if not as_json:
        again = " already" if action["status"] == after["status"] else ""
        print(printable(f"{after['status']}{again}{by}: {after['text']}"))


@tickets.command("list")
def list_tickets(shop: OnlyShop = None, as_json: AsJson = False) -> None:
    """Open tickets, oldest first."""
    from frugal.actions.tickets import queue

    with database() as connection:
        found = queue(connection, shop)
    fields = (
        "thread",
        "shop",
        "customer",
        "email",
        "taken_by",
        "reason",
        "summary",
        "facts",
        "actions",
    )
    _print_cases(found, fields, as_json)


@tickets.command()
def reply(thread: str, text: str, shop: Shop = "sample", by: Staff = None) -> None:
    """Write to the customer, in any thread."""
    from frugal.actions.staff import answer

    with database() as connection:
        answer(connection, shop, thread, by or getpass.getuser(), text)


@tickets.command()
def take(thread: str, shop: Shop = "sample", by: Staff = None) -> None:
    """Show your colleagues that you are on a thread."""
    from frugal.actions import staff

    name = by or getpass.getuser()
    with database() as connection:
        if (holder := staff.take(connection, shop, thread, name)) != name:
            raise FrugalError(f"{holder!r} has taken this thread already.")


@tickets.command()
def close(thread: str, shop: Shop = "sample", by: Staff = None) -> None:
    """Hand the thread back to the agent, which answers any question that is still open."""
    from frugal import project
    from frugal.conversations import desk, threads
    from frugal.storage.locks import hold
    from frugal.turn.run import checkpoint_name

    with database() as connection:
        domain = threads.require(connection, shop, thread)["domain"]

    async def run(kit: "Kit") -> None:
        graph = project.load("graphs.agent").wire(kit)
        async with hold(kit.db, checkpoint_name(shop, thread)):  # as a turn does
            await desk.hand_back(kit, graph, shop, thread, staff=by or getpass.getuser())

    _with_kit(domain, run)


def _with_kit(domain: str, work: Callable[["Kit"], Awaitable[T]]) -> T:
    import asyncio
    from contextlib import aclosing

    from frugal.kit import Kit
    from frugal.settings import load_settings

    async def run() -> T:
        async with aclosing(Kit(load_settings(), domain)) as kit:
            return await work(kit)

    return asyncio.run(run())


def _print_cases(cases: list[dict[str, Any]], fields: tuple[str, ...], as_json: bool) -> None:
    """A block for each, as they hold too much text for a table."""
    for case in cases:
        if as_json:
            print_json(case)
            continue
        for name in (name for name in fields if case[name]):
            value = case[name]
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            print(f"{name:<11}" + printable(text).replace("\n", "\n" + " " * 11))
        print()
