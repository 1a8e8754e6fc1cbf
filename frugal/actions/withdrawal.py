"""A customer takes back a request that has not been carried out yet."""

import sqlalchemy as sa

from frugal.actions import actions, approvals, notices
from frugal.actions.actions import NOT_BEGUN, Action
from frugal.kit import Kit
from frugal.session import Session


async def at_once(kit: Kit, action: Action) -> None:
    """Withdraw from outside a run. If staff were quicker, the customer has their notice."""
    await kit.db.run(withdraw, approvals.session_of(kit, action), action, tell_here=True)


def withdraw(
    connection: sa.Connection, session: Session, action: Action, tell_here: bool = False
) -> str:
    """Withdraw the request from every thread that has it. Gives how it stands then, in the
    customer's words. Other threads than this one get a notice."""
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
    return notices.standing(session, *actions.find(connection, id=action["id"]))
