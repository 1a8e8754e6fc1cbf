"""Whether code can answer a message by itself: small talk, the domain's lookup, then the FAQ."""

from frugal.answers.faq import canned_answer
from frugal.answers.small_talk import kind_of, may_be_an_answer
from frugal.domain import Answer, SideQuestion
from frugal.kit import Kit
from frugal.routing.rules import Rules
from frugal.session import Session

SMALL_TALK_REASON = "small talk"
LONGEST_FREE = 300  # characters of a message that a lookup may answer


async def free_answer(kit: Kit, session: Session, text: str) -> Answer | SideQuestion | None:
    """An answer that needs no agent; or None, once it has fetched what the agent needs."""
    without = session.settings.without
    if {"free", "prefetch"} <= without:
        return None
    answer = await _answer(kit, session, text)
    if answer and "free" not in without:
        return answer
    if "prefetch" in without:
        session.conversation.pending.clear()
    return None


def is_small_talk(rules: Rules, text: str) -> bool:
    return kind_of(rules, text) is not None


async def _answer(kit: Kit, session: Session, text: str) -> Answer | SideQuestion | None:
    if kind := kind_of(session.rules, text):
        if may_be_an_answer(session.conversation):
            return None
        return Answer(session.say(kind), SMALL_TALK_REASON)
    if kit.domain.lookup and (answer := await kit.domain.lookup(session, text)):
        return answer
    return await canned_answer(kit, session, text)
