"""`frugal approvals` and `frugal tickets`: what waits for a person."""

import getpass
import json
from functools import partial
from typing import Annotated, Any

import typer

from frugal.actions import actions, staff
from frugal.actions.tickets import queue as open_tickets
from frugal.cli.options import AsJson, OnlyShop, Shop, database, open_kit, synchronous
from frugal.cli.output import print_json, print_result, print_rows, print_text
from frugal.errors import FrugalError
from frugal.locales import Locales
from frugal.settings import load_settings

approvals = typer.Typer(no_args_is_help=True, help="Actions that wait for staff.")
tickets = typer.Typer(no_args_is_help=True, help="Conversations that were handed off to staff.")

_json = partial(json.dumps, ensure_ascii=False)

Case = dict[str, Any]  # an action or a ticket
By = Annotated[
    str, typer.Option(callback=lambda name: name or getpass.getuser(), help="Your name.")
]
Id = Annotated[str, typer.Argument(metavar="ID")]


@approvals.command("list")
def list_approvals(shop: OnlyShop = None, as_json: AsJson = False) -> None:
    """What waits, and any action that a crash left half-way."""
    with database() as connection:
        found = actions.queue(connection, **({"shop": shop} if shop else {}))
    labels = Locales().page("en")
    for action in found:
        action["call"] = f"{action['tool']} {_json(action['arguments'])}"
        reasons = action["reasons"] or ()
        action["why"] = "\n".join(labels[f"why_{each['code']}"].format(**each) for each in reasons)
    fields = "id", "shop", "customer", "status", "text", "call", "why", "record", "said_since"
    _print_cases(found, fields, as_json)


@approvals.command("retry", help="Run it again, once you have seen that it had no effect.")
@approvals.command("reject", help="Reject an action.")
@approvals.command("approve", help="Approve an action, and carry it out.")
@synchronous
async def decide(
    context: typer.Context, id_: Id, shop: OnlyShop = None, by: By = "", as_json: AsJson = False
) -> None:
    from frugal.actions.approvals import settle  # with the whole agent, which a list does not need

    action, yes = _action(id_, shop), context.info_name != "reject"
    async with open_kit(action["domain"]) as kit:
        after = await settle(kit, action, by, yes, retry=context.info_name == "retry")
    if as_json:
        print_json(after)
    earlier = f" by {after['decided_by']}" if after["decided_by"] and not after["applied"] else ""
    if after["status"] == "unknown":
        raise FrugalError(
            f"The outcome is unknown, and it may have been paid or done: {after['detail']}. Check, "
            f"and then `frugal approvals reject {id_}` closes it, or `retry` runs it again."
        )
    if after["status"] != ("done" if yes else "rejected"):
        cause = f": {after['detail']}" if after["status"] != "done" and after["detail"] else ""
        doubt = "It may have been paid or done even so. " * bool(cause and after["sent"])
        raise FrugalError(
            f"The action is {after['status']}{earlier}{cause.rstrip('.')}. {doubt}"
            f"See `frugal approvals audit {id_}`."
        )
    if not as_json:
        again = " already" if action["status"] == after["status"] else ""
        print_text(f"{after['status']}{again}{earlier}: {after['text']}")


@approvals.command()
def audit(id_: Id, shop: OnlyShop = None, as_json: AsJson = False) -> None:
    """Each step of an action, and who took it."""
    action = _action(id_, shop)
    with database() as connection:
        print_rows(actions.trail(connection, action), ["at", "status", "actor", "detail"], as_json)


def _action(id_: str, shop: str | None) -> Case:
    with database() as connection:
        for action in actions.find(connection, id=id_):
            if shop in (None, action["shop"]):
                return action
    raise FrugalError(f"There is no action {id_!r}. See `frugal approvals list`.")


@tickets.command("list")
def list_tickets(shop: OnlyShop = None, as_json: AsJson = False) -> None:
    """Open tickets, oldest first."""
    with database() as connection:
        found = open_tickets(connection, shop)
    about = "thread", "shop", "customer", "email", "taken_by"
    _print_cases(found, (*about, "reason", "summary", "facts", "actions"), as_json)


@tickets.command()
def reply(thread: str, text: str, shop: Shop = "sample", by: By = "") -> None:
    """Write to the customer, in any thread."""
    with database() as connection:
        staff.answer(connection, shop, thread, by, text, masks_cards=load_settings().mask_cards)


@tickets.command()
def take(thread: str, shop: Shop = "sample", by: By = "") -> None:
    """Show your colleagues that you are on a thread."""
    with database() as connection:
        if (holder := staff.take(connection, shop, thread, by)) != by:
            raise FrugalError(f"{holder!r} has taken this thread already.")


@tickets.command()
@synchronous
async def close(thread: str, shop: Shop = "sample", by: By = "") -> None:
    """Hand the thread back to the agent, which answers any question that is still open."""
    from frugal.conversations import desk, threads

    with database() as connection:
        domain = threads.require(connection, shop, thread)["domain"]
    async with open_kit(domain) as kit:
        await desk.hand_back(kit, shop, thread, staff=by)


def _print_cases(cases: list[Case], fields: tuple[str, ...], as_json: bool) -> None:
    """A block for each, as they hold too much text for a table."""
    for case in cases:
        block = ""
        for name in filter(case.get, fields):
            text = case[name] if isinstance(case[name], str) else _json(case[name])
            block += f"{name:<11}" + text.replace("\n", "\n" + " " * 11) + "\n"
        print_result(case, block, as_json)
