"""Ask a second model about each confirmed action, and decide which of them need a person."""

import asyncio

from frugal.actions import actions, gate, verifier
from frugal.graph.state import Update
from frugal.kit import Kit
from frugal.session import Session


async def verify(session: Session, kit: Kit) -> Update:
    confirmed = await session.conversation.commit_with(
        actions.find, ("confirmed",), **session.place
    )
    verdicts = await asyncio.gather(*(verifier.second_opinion(kit, session, e) for e in confirmed))
    for action, verdict in zip(confirmed, verdicts, strict=True):
        await gate.decide(session, kit.tools.get(action["tool"]), action, verdict)
    is_complete = all(verdict.complete for verdict in verdicts if verdict)
    return {} if is_complete else {"turn": {"for_agent": "question"}}
