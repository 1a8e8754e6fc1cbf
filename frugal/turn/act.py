"""Carry out the thread's approved actions, each exactly once."""

from frugal.actions import actions, approvals
from frugal.graph.state import Update
from frugal.kit import Kit
from frugal.session import Session


async def act(session: Session, kit: Kit) -> Update:
    conversation, statuses = session.conversation, ("approved", "running")
    for action in await conversation.commit_with(actions.find, statuses, **session.place):
        await approvals.carry_out(kit, action)
    await conversation.catch_up()
    return {"turn": {"acted": True}}
