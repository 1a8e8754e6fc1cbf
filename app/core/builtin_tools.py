"""The tools that every domain has."""

import asyncio
from dataclasses import dataclass
from typing import Any

from app.core.context.recall import recall as search
from app.core.records import transcript
from app.core.registry import Registry
from app.core.session import Session

tools = Registry()


@dataclass
class HandOff:
    reason: str


@tools.add()
async def recall(
    session: Session,
    query: str | None = None,
    id: int | None = None,
    row: int | None = None,
    offset: int | None = None,
) -> str:
    """Search or read omitted history."""
    stored = await session.kit.db.run(transcript.read, **session.place)
    messages = [transcript.for_model(message) for message in stored]
    return await asyncio.to_thread(search, messages, query=query, id=id, row=row, offset=offset)


@tools.add()
async def search_faq(session: Session, query: str) -> list[dict[str, Any]]:
    """Look up policies and common questions."""
    return (await session.kit.faq.match(session.who.shop, query)).near


@tools.add()
async def hand_off(session: Session, reason: str) -> HandOff:
    """Pass the chat to staff: on request, or when you cannot resolve it."""
    return HandOff(reason)
