"""Carry out the thread's approved actions, each exactly once."""

from app.core.records import actions, approvals
from app.core.session import Session
from app.core.state import State
from nodes.common import Step, go


async def act(state: State, session: Session) -> Step:
    ready = await session.kit.db.run(actions.find, ("approved", "running"), **session.place)
    for action in ready:
        await approvals.carry_out(session.kit, action["id"])
    return go("reply", turn={"acted": True})
