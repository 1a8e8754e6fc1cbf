"""Which answers go in the answer cache: those to a conversation's opening question, written from
nothing that belongs to one customer."""

import re
from collections.abc import Sequence
from typing import Any

from frugal.answers.triage import earlier_messages, has_personal_results
from frugal.cache.cache import LONGEST_QUESTION, Scope
from frugal.domain import Answer
from frugal.kit import Kit
from frugal.messages import Message, results_in, text_of, to_json
from frugal.session import Session
from frugal.text import digest_of, wording

# A question with one of these could only be asked again by someone who knows it already, so a miss
# here leaks nothing. But there is no use in storing them.
_STREET = (
    r"\b(?:st|street|rd|road|ave|avenue|lane|drive|close|court|blvd|rue|calle|avenida|rua|via)\b"
    r"|(?:stra(?:ß|ss)e|str|weg|platz|straat|gatan)\b"
)
_IDENTIFIER = re.compile(
    r"\w@\w"  # an e-mail address
    r"|\d{5}|\d(?:[ ().-]{0,2}\d){6}"  # a phone, card or account number
    rf"|\d.{{0,30}}(?:{_STREET})|(?:{_STREET}).{{0,30}}\d|\d ?(?:[号號室栋弄]|丁目|番地)",
    re.IGNORECASE,
)


async def key_for(kit: Kit, session: Session, question: str) -> str | None:
    """A digest of all that the answer may draw on; None when this turn may not use the cache."""
    if "cache" in session.settings.without or len(question) > LONGEST_QUESTION:
        return None
    if _IDENTIFIER.search(question) or has_personal_results(kit, session):
        return None
    earlier = earlier_messages(session.conversation)
    if earlier is None or any(
        len(each) > LONGEST_QUESTION or wording(each) != wording(question) for each in earlier
    ):
        return None
    shop, snapshot = session.who.shop, kit.domain.snapshot
    models = kit.models.is_stand_in, kit.models.model("cheap"), kit.models.model("strong")
    data = kit.knowledge.loaded(shop).version, snapshot and await snapshot(session)
    parts = kit.name, session.language, session.today, kit.system(shop), [*kit.tools], models, data
    return digest_of(to_json(parts))


async def take(session: Session, key: str, question: str) -> Answer | None:
    """A stored answer. The results behind it enter this thread too, for follow-up questions."""
    hit = await session.cache.get(Scope(session.who.shop, key), question, session.payer)
    if hit is None:
        return None
    session.conversation.pending.clear()
    for name, arguments, result in hit.value["fetched"]:
        session.record(name, arguments, result)
    return Answer(hit.value["text"], "answer cache", hit.value["cards"], "cache")


async def give(
    kit: Kit, session: Session, key: str, question: str, turn: Sequence[Message], usd: float | None
) -> None:
    """Store the turn's answer if it may be shared, and wake those who wait for it either way."""
    cache, scope = session.cache, Scope(session.who.shop, key)
    if turn and (value := _shared_value(kit, turn)):
        await cache.put(scope, question, value, usd, session.payer)
    else:
        await cache.release(scope, question)


def _shared_value(kit: Kit, turn: Sequence[Message]) -> dict[str, Any] | None:
    """The answer and the results behind it, unless any of them is not for everyone."""
    own = kit.domain.tools if kit.domain.snapshot else {}  # only a snapshot shows stale results
    shared = {n for n, tool in kit.tools.items() if n in own and not (tool.personal or tool.writes)}
    fetched = []
    for call, result in results_in(turn):
        if result["meta"].get("failed") or call.tool not in shared | {"search_faq"}:
            return None
        if call.tool != "search_faq":  # its query is the asker's own words, and is free to repeat
            fetched.append((call.tool, call.arguments, result["content"]))
    reply = turn[-1]
    return {"text": text_of(reply), "cards": reply["meta"].get("cards", []), "fetched": fetched}
