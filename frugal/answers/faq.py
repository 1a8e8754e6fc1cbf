"""The FAQ and the help articles, before any model is called."""

from frugal.answers.opening import earlier_messages
from frugal.domain import Answer
from frugal.kit import Kit
from frugal.session import Session

LONGEST_QUERY_SHOWN = 100  # the model has the whole message already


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


async def fetch_nearest(kit: Kit, session: Session, text: str, *, by_meaning: bool = True) -> None:
    """Search as if the model had asked, which saves it a round trip."""
    if "prefetch" in session.settings.without:
        return
    payer = session.payer if by_meaning else None
    if rows := await kit.knowledge.search(session.who.shop, text, payer, is_guess=True):
        session.record("search_faq", {"query": text[:LONGEST_QUERY_SHOWN]}, rows)


def has_personal_results(kit: Kit, session: Session) -> bool:
    results = (each for each in session.conversation.pending if each["role"] == "tool")
    return any(kit.tools[each["meta"]["tool"]].personal for each in results)
