"""What ends the wait for staff: their decision, or the customer's withdrawal."""

from dataclasses import replace

import sqlalchemy as sa

from frugal.actions import actions, notices, running
from frugal.actions.actions import NOT_BEGUN, UNDECIDED, Action
from frugal.kit import Kit
from frugal.session import Identity, Session


def session_of(kit: Kit, action: Action) -> Session:
    """An action runs as its customer, whoever has set it going."""
    who = Identity(action["shop"], action["customer"] or None)
    return replace(kit.session(who, action["thread"]), language=action["language"])


async def settle(kit: Kit, action: Action, staff: str, yes: bool, retry: bool = False) -> Action:
    """Apply staff's decision to the action as they read it. Gives its `actions.outcome`, with
    `applied` false if it was past deciding. An action whose outcome is unknown may have been paid,
    so a yes runs it again only with `retry`."""
    db, session, actor, applied = kit.db, session_of(kit, action), f"staff:{staff}", False
    if action["status"] == "unknown" and not yes:
        # Only staff know what became of it, so they tell the customer.
        applied = await db.run(actions.move, action, "rejected", actor, claim=None)
    elif action["status"] in UNDECIDED and not retry:
        tell = [] if yes else [notices.notice(session, action, "rejected")]
        status = "approved" if yes else "rejected"
        applied = await db.run(actions.move, action, status, actor, tell=tell)
    retried_by = actor if retry else ""
    if yes and (outcome := await running.carry_out(kit, session, action, retried_by=retried_by)):
        applied |= retry
        if not outcome.is_told:
            await notices.tell_outcome(session, outcome.action, outcome.result)
    return await db.read(actions.outcome, action) | {"applied": applied}


async def withdraw_at_once(kit: Kit, action: Action) -> None:
    """Withdraw from outside a run. If staff were quicker, the customer has their notice."""
    await kit.db.run(withdraw, session_of(kit, action), action, tell_here=True)


def withdraw(
    connection: sa.Connection, session: Session, action: Action, tell_here: bool = False
) -> str:
    """Withdraw the request from every thread that has it. Returns its status then, worded for
    the customer. Other threads get a notice, and with `tell_here` this one does too."""
    actor = f"customer:{action['customer']}"
    # The verifier or staff may move it on between the read and the move.
    while same := [
        each
        for each in actions.of_customer(connection, session, NOT_BEGUN)
        if actions.are_one_request(action, each)
    ]:
        action = same[0]
        is_told = tell_here or action["thread"] != session.thread
        tell = [notices.notice(session, action, "withdrawn")] if is_told else []
        actions.move(connection, action, "withdrawn", actor, tell=tell)
    return notices.in_words(session, *actions.find(connection, id=action["id"]))
