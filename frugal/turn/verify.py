"""Ask a second model about each confirmed action, and decide which of them need a person."""

from frugal.actions import actions, verifier
from frugal.graph.state import Update
from frugal.kit import Kit
from frugal.session import Session


async def verify(session: Session, kit: Kit) -> Update:
    conversation = session.conversation
    for action in await conversation.commit_with(actions.find, ("confirmed",), **session.place):
        verdict = await verifier.second_opinion(kit, session, action)
        why = verifier.why_staff(action, verdict, session.shop)
        given = verdict and verdict.model_dump()
        await conversation.commit_with(
            actions.move,
            action,
            "waiting" if why else "approved",
            "verifier",
            detail=given,
            notice=why and session.say("waiting", action=action["text"]),
            verdict=given,
            why=why,
        )
    return {}
