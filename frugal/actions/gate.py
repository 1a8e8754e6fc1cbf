"""Which confirmed actions run by themselves, and which wait for staff."""

import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

import sqlalchemy as sa

from frugal.actions import actions, notices
from frugal.actions.actions import Action, Reason
from frugal.session import Session
from frugal.storage.database import add_once, declare, text_key, texts
from frugal.text import cut, digest_of
from frugal.tools.tool import Tool

LIMIT_SECONDS = 30 * 24 * 3600  # the limit is on a customer's total over this time

# What was paid in threads that have since been erased, which counts against the limit all the same.
erased_payments = declare(
    "frugal_erased_payments",
    *text_key("payee", "id"),  # a digest of the shop and the customer; the action's id
    *texts("amount"),
    sa.Column("currency", sa.Text),
    sa.Column("sent", sa.Double, nullable=False),
)


def keep_payments(connection: sa.Connection, shop: str, threads: Sequence[str]) -> None:
    """Copy these threads' recent payments to `erased_payments`, before the threads go."""
    since, column = time.time() - LIMIT_SECONDS, actions.actions.c
    paid = sa.select(*column["customer", "id", "amount", "currency", "sent"]).filter_by(shop=shop)
    counts = column.thread.in_(threads), column.sent > since, column.amount.is_not(None)
    for row in connection.execute(paid.where(*counts, column.customer != "")).all():
        add_once(connection, erased_payments, row._asdict() | {"payee": _payee(shop, row.customer)})


def drop_old_payments(connection: sa.Connection) -> None:
    is_old = erased_payments.c.sent <= time.time() - LIMIT_SECONDS
    connection.execute(erased_payments.delete().where(is_old))


def _payee(shop: str, customer: str) -> str:
    return digest_of(f"{shop}/{customer}")


async def decide(session: Session, tool: Tool | None, action: Action) -> None:
    """Approve the action, leave it to staff, or drop it if another thread has the same request.
    Its `verdict` is the second model's, or None if there was none."""
    async with actions.customer_lock(session):
        await session.conversation.commit_with(_decide, session, tool, action)


def _decide(connection: sa.Connection, session: Session, tool: Tool | None, action: Action) -> None:
    # A write that needs no consent has no prompt, and the model tells the customer how it went.
    is_prompted = action["prompt"] is not None
    move = partial(actions.move, connection, action)
    for first in actions.of_customer(connection, session, ("waiting", "approved", "running")):
        if actions.are_one_request(action, first):
            told = notices.notice(session, action, "dropped", notices.in_words(session, first))
            move("dropped", "code", detail=f"it repeats {first['id']}", tell=[told] * is_prompted)
            return

    recent = actions.sent_since(connection, session, since := time.time() - LIMIT_SECONDS)
    theirs = erased_payments.select().filter_by(payee=_payee(action["shop"], action["customer"]))
    erased = [row._asdict() for row in connection.execute(theirs) if row.sent > since]
    reasons = [
        *(action["reasons"] or ()),
        *_from_tool_and_verdict(tool, action),
        *_over_the_limit(session, action, recent + erased),
        *_earlier_attempt(connection, action, recent),
    ]
    if reasons and action["record"] is None and not action["reasons"]:
        reasons.append({"code": "unread"})
    status, verdict = "waiting" if reasons else "approved", action["verdict"]
    actor = "verifier" if is_prompted else "code"
    tell = [notices.notice(session, action, status)] if reasons and is_prompted else []
    if move(status, actor, detail=verdict, tell=tell, verdict=verdict, reasons=reasons) and reasons:
        actions.call_staff(connection, session, action)


def _from_tool_and_verdict(tool: Tool | None, action: Action) -> Iterator[Reason]:
    needs, verdict = tool.needs if tool else "staff", action["verdict"]
    if needs == "staff":
        yield {"code": "needs_staff"}
    if action["needs_staff"]:
        yield {"code": "plan", "text": action["needs_staff"]}
    if verdict is None and needs != "nothing":
        yield {"code": "unverified"}
    if verdict and not verdict["approve"]:
        yield {"code": "verifier", "text": verdict["reason"]}
    if tool and action["amount"] is None and (tool.amount or (tool.plan and needs == "customer")):
        yield {"code": "no_amount"}


def _over_the_limit(session: Session, action: Action, recent: list[Action]) -> Iterator[Reason]:
    shop, amount, currency = session.shop, actions.money(action), action["currency"]
    if not amount:
        return
    # The limit is in the shop's currency, and so is an amount that names none.
    is_covered = currency == shop.currency or (action["only_currency"] and not shop.currency)
    own = shop.currency or currency
    paid = (actions.money(each) for each in recent if not own or each["currency"] in (None, own))
    total, limit = sum(paid, Decimal(amount)), shop.approval_limit
    if not limit:
        yield {"code": "no_limit", "amount": str(amount)}
    elif currency and not is_covered:
        yield {"code": "currency", "currency": currency}
    elif total > limit:
        yield {"code": "limit", "amount": str(amount), "total": str(total), "limit": str(limit)}


def _earlier_attempt(
    connection: sa.Connection, action: Action, recent: list[Action]
) -> Iterator[Reason]:
    """An error after a write was sent proves nothing: a tool can pay, and then fail."""
    alike = [each for each in recent if each["sent"] and _may_repeat(action, each)]
    if alike and (last := alike[-1])["status"] != "done":
        error = cut(str(actions.outcome(connection, last)["detail"] or "?"), 300)
        yield {"code": "earlier", "id": last["id"], "text": last["text"], "error": error}


def _may_repeat(action: Action, earlier: Action) -> bool:
    """A payment on the same thing counts, even if the model has added or changed a code."""
    is_payment = bool(actions.money(action)) and action["tool"] == earlier["tool"]
    is_paid_again = is_payment and actions.share_target(action, earlier)
    return is_paid_again or actions.are_alike(action, earlier)
