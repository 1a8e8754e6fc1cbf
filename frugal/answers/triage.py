"""Whether code can answer a message by itself: small talk, the domain's lookup, then the FAQ."""

from itertools import pairwise

from frugal.answers.small_talk import is_aside, kind_of, may_be_an_answer
from frugal.domain import Answer, SideQuestion
from frugal.kit import Kit
from frugal.messages import text_of
from frugal.session import Session
from frugal.storage import transcript
from frugal.storage.conversation import Conversation

SMALL_TALK_REASON = "small talk"
LONGEST_FREE = 300  # characters of a message that a lookup may answer
LONGEST_OPENING = 40  # messages of any kind, after which no stock answer is given


async def free_answer(kit: Kit, session: Session, text: str) -> Answer | SideQuestion | None:
    """An answer that needs no agent; or None, with what the lookup read left pending."""
    without = session.settings.without
    if {"free", "prefetch"} <= without:
        return None
    answer = await _answer(kit, session, text)
    if answer and "free" not in without:
        return answer
    if "prefetch" in without:
        session.conversation.pending.clear()
    return None


async def _answer(kit: Kit, session: Session, text: str) -> Answer | SideQuestion | None:
    if kind := kind_of(session.rules, text):
        if may_be_an_answer(session.conversation):
            return None
        return Answer(session.say(kind), SMALL_TALK_REASON)
    if kit.domain.lookup and (answer := await kit.domain.lookup(session, text)):
        return answer
    entries = kit.knowledge.loaded(session.who.shop).entries
    if "free" in session.settings.without or not (from_faq := entries.answer(text)):
        return None
    earlier = earlier_messages(session.conversation)
    is_all_faq = earlier is not None and all(map(entries.answer, earlier))
    if not is_all_faq or has_personal_results(kit, session):
        return None
    session.conversation.pending.clear()
    return Answer(from_faq, "FAQ")


def has_personal_results(kit: Kit, session: Session) -> bool:
    """Whether the domain's lookup took the message to be about this customer's own records."""
    results = (each for each in session.conversation.pending if each["role"] == "tool")
    return any(kit.tools[each["meta"]["tool"]].personal for each in results)


def earlier_messages(conversation: Conversation) -> list[str] | None:
    """The customer's messages before the latest, without small talk; None if the thread is long or
    was edited. They can spoil a stock answer, as "I live in Canada" does for "What is postage?"."""
    latest = max((at for at, _ in conversation.latest("user")), default=0)
    if conversation.first or latest > LONGEST_OPENING:
        return None
    messages = conversation.since(0)[: latest + 1]
    if any(each.get("meta", {}).keys() & {"abandoned", "edited"} for each in messages):
        return None
    return [
        text_of(message)
        for message, following in pairwise(messages)
        if message["role"] == "user"
        and not (transcript.kind_of(following) == "reply" and is_aside(following))
    ]
