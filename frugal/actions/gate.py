"""Which confirmed actions run by themselves, and which wait for staff."""

import time
from collections.abc import Iterator
from decimal import Decimal

import sqlalchemy as sa

from frugal.actions import actions, notices
from frugal.actions.actions import Action, Reason
from frugal.actions.verifier import Verdict
from frugal.session import Session
from frugal.tools.tool import Tool

LIMIT_SECONDS = 30 * 24 * 3600  # the limit is on a customer's total over this time
_AHEAD = ("waiting", "approved", "running")


async def decide(
    session: Session, tool: Tool | None, action: Action, verdict: Verdict | None
) -> None:
    """Approve the action, leave it to staff, or drop it if another thread has the same request."""
    async with actions.turn_to_act(session):
        await session.conversation.commit_with(_decide, session, tool, action, verdict)


def _decide(
    connection: sa.Connection,
    session: Session,
    tool: Tool | None,
    action: Action,
    verdict: Verdict | None,
) -> None:
    is_prompted = action["prompt"] is not None  # otherwise the model is still there to tell them
    for first in actions.of_customer(connection, session, _AHEAD):
        if actions.are_one_request(action, first):
            told = notices.notice(session, action, "dropped", notices.standing(session, first))
            detail = f"it repeats {first['id']}"
            actions.move(
                connection, action, "dropped", "code", detail=detail, tell=[told] * is_prompted
            )
            return

    recent = actions.sent_since(connection, session, time.time() - LIMIT_SECONDS)
    reasons = [
        *(action["reasons"] or ()),
        *_by_its_terms(tool, action, verdict),
        *_over_the_limit(session, action, recent),
        *_earlier_attempt(connection, action, recent),
    ]
    if reasons and action["record"] is None and not action["reasons"]:
        reasons.append({"code": "unread"})
    given = verdict and verdict.model_dump(exclude={"complete"})
    status = "waiting" if reasons else "approved"
    tell = [notices.notice(session, action, status)] if reasons and is_prompted else []
    is_moved = actions.move(
        connection,
        action,
        status,
        "verifier" if is_prompted else "code",
        detail=given,
        tell=tell,
        verdict=given,
        reasons=reasons,
    )
    if is_moved and reasons:
        actions.call_staff(connection, session, action)


def _by_its_terms(tool: Tool | None, action: Action, verdict: Verdict | None) -> Iterator[Reason]:
    needs = tool.needs if tool else "staff"
    if needs == "staff":
        yield {"code": "needs_staff"}
    if action["needs_staff"]:
        yield {"code": "plan", "text": action["needs_staff"]}
    if verdict is None and needs != "nothing":
        yield {"code": "unverified"}
    if verdict and not verdict.approve:
        yield {"code": "verifier", "text": verdict.reason}
    if tool and action["amount"] is None and (tool.amount or (tool.plan and needs == "customer")):
        yield {"code": "no_amount"}


def _over_the_limit(session: Session, action: Action, recent: list[Action]) -> Iterator[Reason]:
    shop, amount, currency = session.shop, actions.money(action), action["currency"]
    if not amount:
        return
    # An amount with no currency is in the shop's own. A limit with none is never guessed at.
    is_covered = currency == shop.currency or (action["only_currency"] and not shop.currency)
    paid = (actions.money(e) for e in recent if e["currency"] in (None, currency, shop.currency))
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
    alike = [each for each in recent if each["sent"] and actions.are_alike(action, each)]
    if alike and (last := alike[-1])["status"] != "done":
        error = notices.cut(str(actions.outcome(connection, last)["detail"] or "?"), 300)
        yield {"code": "earlier", "id": last["id"], "text": last["text"], "error": error}
