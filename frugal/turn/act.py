"""Carry out the thread's approved actions, each exactly once."""

from frugal.actions import actions, approvals
from frugal.graph.state import Update
from frugal.kit import Kit
from frugal.session import Session


async def act(session: Session, kit: Kit) -> Update:
    for action in await session.db.run(actions.find, ("approved", "running"), **session.place):
        await approvals.carry_out(kit, action)
    return {"turn": {"acted": True}}
