"""The tool that searches a shop's FAQ and help articles."""

import re

from frugal.knowledge.base import KnowledgeBase
from frugal.knowledge.index import Row
from frugal.session import Session
from frugal.tools.registry import Registry

_NUMBERS = re.compile(r"(?i)(?:(?:faq|\W)*+[0-9]{1,9}+)+\W*")


def knowledge_tools(knowledge: KnowledgeBase) -> Registry:
    tools = Registry()

    @tools.add(read_only=True)
    async def search_faq(session: Session, query: str) -> list[Row]:
        """Look up policies and help, by words or FAQ number."""
        shop = session.who.shop
        if not knowledge.loaded(shop).version:  # a turn has loaded it already
            await knowledge.load(shop)
        entries = knowledge.loaded(shop).entries.by_number
        numbers = map(int, re.findall("[0-9]{1,9}", query) if _NUMBERS.fullmatch(query) else ())
        rows = [entries[number].row for number in numbers if number in entries]
        return rows or await knowledge.search(shop, query, session.payer)

    return tools
