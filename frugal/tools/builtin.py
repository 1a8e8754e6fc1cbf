"""The tools that every domain has."""

import asyncio
import re
from dataclasses import dataclass
from difflib import get_close_matches

from frugal.context.recall import recall as search
from frugal.errors import BadCall, ToolError
from frugal.knowledge.base import KnowledgeBase
from frugal.knowledge.index import Row
from frugal.learning.schemas import LOADED
from frugal.messages import tool_schema
from frugal.session import Session
from frugal.storage import contexts
from frugal.tools.registry import Registry, built_in

tools = Registry()

# Offered to the cheap tier only. It is never run: the turn goes to the strong tier instead.
PASS_UP = tool_schema("pass_up", "Let a stronger model answer.", {})
_NUMBERS = re.compile(r"(?i)(?:(?:faq|\W)*+[0-9]{1,9}+)+\W*")


@dataclass
class HandOff:
    reason: str


@tools.add(read_only=True)
async def recall(
    session: Session,
    query: str | None = None,
    id: int | None = None,
    row: int | None = None,
    offset: int | None = None,
) -> str:
    """Search or read omitted history."""
    messages = contexts.for_engine(await session.conversation.read())
    return await asyncio.to_thread(search, messages, query=query, id=id, row=row, offset=offset)


async def hand_off(session: Session, reason: str = "") -> HandOff:
    """Pass the chat to staff: on request, or when you cannot resolve it."""
    latest = session.conversation.latest
    if (back := latest("tool:hand_back")) and back[0][0] > latest("user")[0][0]:
        raise ToolError("Not done: staff have just handed this chat back to you.")
    return HandOff(reason or "the agent could not resolve it")


async def load_tools(session: Session, names: list[str]) -> str:
    """Ask for held-back schemas. The call, in the transcript, makes the next request offer them."""
    if unknown := [name for name in names if name not in session.tools]:
        nearest = ", ".join(get_close_matches(unknown[0], session.tools, n=5, cutoff=0))
        raise BadCall(f"There is no such tool: {', '.join(unknown)}. The nearest are: {nearest}.")
    return LOADED


tools |= {"hand_off": built_in(hand_off), "load_tools": built_in(load_tools)}


def knowledge_tools(knowledge: KnowledgeBase) -> Registry:
    own = Registry()

    @own.add(read_only=True)
    async def search_faq(session: Session, query: str) -> list[Row]:
        """Look up policies and help, by words or FAQ number."""
        shop = session.who.shop
        if not knowledge.loaded(shop).version:  # a turn has loaded it already
            await knowledge.load(shop)
        entries = knowledge.loaded(shop).entries.by_number
        numbers = map(int, re.findall("[0-9]{1,9}", query) if _NUMBERS.fullmatch(query) else ())
        rows = [entries[number].row for number in numbers if number in entries]
        return rows or (await knowledge.find(shop, query, session.payer)).rows

    return own
