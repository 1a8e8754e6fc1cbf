"""Mask cards in what arrives, before anything stores it, but not the customer's own long ids."""

import asyncio
import re
from collections.abc import Awaitable
from typing import Any

from langchain_core.messages import convert_to_messages

from frugal.kit import Kit
from frugal.messages import text_of, to_json
from frugal.privacy.cards import has_card, mask_cards, numbers_in
from frugal.session import Identity
from frugal.settings import SAMPLE_SHOP
from frugal.storage import transcript

SECONDS = 5  # for a tool to list the customer's records


async def masked(kit: Kit, who: Identity, thread: str, text: str) -> str:
    """Records are read only if a number looks like a card, and that number is sent nowhere."""
    if not kit.settings.mask_cards:
        return text
    if not has_card(text):
        return mask_cards(text)  # a security code may come alone
    await kit.prepare_run(who.shop)
    session = kit.session(who, thread)
    # A read that needs no arguments, such as `list_orders`, gives the customer's own records.
    reads: list[Awaitable[Any]] = [
        tool.run(session, {})
        for tool in kit.tools.values()
        if tool.read_only and tool.personal and not tool.required
    ]
    reads += [kit.domain.known_ids(session, text)] if kit.domain.known_ids else []
    timed = (asyncio.wait_for(each, SECONDS) for each in reads)
    records = await asyncio.gather(*timed, return_exceptions=True)  # a failed read exempts no id
    said = await kit.db.read(transcript.read, who.shop, thread)
    found = [each for each in records if not isinstance(each, BaseException)]
    results = [text_of(each) for each in said if each["role"] == "tool"]
    return mask_cards(text, numbers_in(to_json([found, results])))


async def masked_input(kit: Kit, given: Any, configurable: dict[str, Any], context: Any) -> Any:
    """LangGraph checkpoints a graph's input before any node runs, so a node would be too late."""
    if not (kit.settings.mask_cards and isinstance(given, dict) and given.get("messages")):
        return given
    user = configurable.get("langgraph_auth_user") or context  # from a server, or the caller
    who = kit.identity(getattr(user, "shop", SAMPLE_SHOP), getattr(user, "customer", None))
    thread = str(configurable.get("thread_id", "")).removeprefix(f"{who.shop}/")
    listed, limit = given["messages"], kit.settings.max_message_chars
    messages = convert_to_messages(listed if isinstance(listed, list) else [listed])
    for at, message in enumerate(messages):
        text = text_of({"content": message.content})
        if len(text) > limit and message.type == "human":
            safe = re.sub(r"\d", "0", text[: limit + 1])  # just enough of it to be refused
        else:
            safe = await masked(kit, who, thread, text)
        messages[at] = message if safe == text else message.model_copy(update={"content": safe})
    return given | {"messages": messages}
