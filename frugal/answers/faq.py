"""The FAQ and the help articles, before any model is called."""

from frugal.answers.opening import earlier_messages
from frugal.domain import Answer
from frugal.kit import Kit
from frugal.session import Session


async def canned_answer(kit: Kit, session: Session, text: str) -> Answer | None:
    """The FAQ's answer, if the message is an entry's own question and nothing else bears on it."""
    entries = kit.knowledge.loaded(session.who.shop).entries
    if "free" in session.settings.without or not (answer := entries.answer(text)):
        return None
    if has_personal_results(kit, session):
        return None  # the domain's lookup took it to be about this customer's own records
    earlier = earlier_messages(session.conversation)
    if earlier is None or not all(map(entries.answer, earlier)):
        return None
    session.conversation.pending.clear()
    return Answer(answer, "FAQ")


def has_personal_results(kit: Kit, session: Session) -> bool:
    results = (each for each in session.conversation.pending if each["role"] == "tool")
    return any(kit.tools[each["meta"]["tool"]].personal for each in results)
