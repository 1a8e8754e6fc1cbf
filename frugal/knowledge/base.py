"""Each shop's FAQ and help articles as this process holds them: what goes in the prompt, and
what a search finds."""

import asyncio
from dataclasses import dataclass, field

import sqlalchemy as sa

from frugal.cost.meter import Payer
from frugal.knowledge import articles, faq
from frugal.knowledge.embeddings import MeaningIndex
from frugal.knowledge.faq import Entries
from frugal.knowledge.index import Row, WordIndex
from frugal.knowledge.search import Found, Search
from frugal.models.client import Models
from frugal.storage.database import Database

CITE_FAQ = (
    "Where an FAQ entry fully answers the customer, in their language, write [faq:NUMBER]: its"
    " answer is printed in that place."
)
LISTED_FAQ = (
    "If they ask anything more particular than its question, read it first with search_faq. FAQ:"
)
UNLISTED_FAQ = "search_faq finds entries."
CITE_ARTICLES = (
    "search_faq finds help articles, by words in their own language. After using a section, write"
    " [doc:NUMBER]: its source is printed. Among the articles:"
)
# What the prompt may spend on lists, in bytes of UTF-8. A token is about four in any script.
QUESTION_LIST_BYTES = 6000
TITLE_LIST_BYTES = 600
MOST_EMBEDDED = 10_000  # passages; a larger collection is searched by words alone

# How much of a message's words a passage needs, to be fetched before the model asks for it. The
# bar is higher for a listed FAQ, as the model sees every question anyway.
COVERAGE, COVERAGE_IF_LISTED = 0.1, 0.2

# One statement, built once, as every turn runs it.
_VERSION = sa.select(
    *(
        sa.select(value).where(table.c.shop == sa.bindparam("shop")).scalar_subquery()
        for table, value in (
            (faq.faqs, faq.faqs.c.version),
            (faq.additions, sa.func.count(faq.additions.c.at)),
            (faq.additions, sa.func.max(faq.additions.c.at)),
            (articles.table, articles.table.c.version),
        )
    )
)


@dataclass
class Knowledge:
    """One version of one shop's FAQ and articles."""

    version: tuple[object, ...] = ()
    entries: Entries = field(default_factory=lambda: Entries([]))
    is_listed: bool = False  # the FAQ's questions are in the prompt
    has_articles: bool = False
    prompt: str = ""
    searches: dict[str, Search] = field(default_factory=dict)  # opened on first use
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


class KnowledgeBase:
    def __init__(self, db: Database, models: Models, domain: str, window: int) -> None:
        self._db, self._models, self._domain = db, models, domain
        self._list_bytes = min(QUESTION_LIST_BYTES, window)  # at most a quarter of the window
        self._of_shop: dict[str, Knowledge] = {}

    async def load(self, shop: str) -> Knowledge:
        """As `refresh`, in a transaction of its own."""
        return await self._db.run(self.refresh, shop)

    def loaded(self, shop: str) -> Knowledge:
        return self._of_shop.get(shop) or Knowledge()

    def prompt(self, shop: str) -> str:
        """For the system message, as of the last `load`. Empty if there is nothing to search."""
        return self.loaded(shop).prompt

    async def search(
        self, shop: str, text: str, payer: Payer | None, *, is_guess: bool = False
    ) -> list[Row]:
        """The rows that `find` gives."""
        return (await self.find(shop, text, payer, is_guess=is_guess)).rows

    async def find(
        self, shop: str, text: str, payer: Payer | None, *, is_guess: bool = False
    ) -> Found:
        """FAQ entries and sections of articles. `is_guess` means that the text is a customer's
        message, which may be about neither. With no payer, no embedding model is called."""
        knowledge, found = self.loaded(shop), [Found(0, [])]
        for kind, search in (await self._searches(shop, knowledge)).items():
            least = COVERAGE_IF_LISTED if kind == "faq" and knowledge.is_listed else COVERAGE
            found.append(await search.find(text, least if is_guess else 0, payer))
        found.sort(key=lambda each: -each.relevance)
        return Found(found[0].relevance, [row for each in found for row in each.rows])

    def refresh(self, connection: sa.Connection, shop: str) -> Knowledge:
        """What is stored now. Only its version is read, unless that has changed."""
        version = tuple(connection.execute(_VERSION, {"shop": shop}).one())
        if version != self.loaded(shop).version:
            entries = Entries(faq.read(connection, shop, self._domain))
            titles = articles.titles(connection, shop)
            listed = _question_list(entries, self._list_bytes)
            lines = []
            if entries.by_number:
                lines += [f"{CITE_FAQ} {LISTED_FAQ if listed else UNLISTED_FAQ}", *listed]
            if titles:
                named = "; ".join(titles).encode()[: min(TITLE_LIST_BYTES, self._list_bytes // 4)]
                lines.append(f"{CITE_ARTICLES} {named.decode(errors='ignore')}")
            prompt = "\n".join(lines)
            self._of_shop[shop] = Knowledge(version, entries, bool(listed), bool(titles), prompt)
        return self.loaded(shop)

    async def _searches(self, shop: str, knowledge: Knowledge) -> dict[str, Search]:
        def prepare(kind: str, words: WordIndex, most: int, may_embed: bool) -> Search:
            if not (may_embed and self._models.has("embeddings") and len(words) <= MOST_EMBEDDED):
                return Search(words, None, most)
            meaning = MeaningIndex(self._db, self._models, shop, kind, words.passages())
            return Search(words, meaning, most)

        async with knowledge.opening:
            if knowledge.entries.by_number and "faq" not in knowledge.searches:
                words = await asyncio.to_thread(WordIndex.of, knowledge.entries.by_number.values())
                most = 3 if knowledge.is_listed else 5
                knowledge.searches["faq"] = await asyncio.to_thread(
                    prepare, "faq", words, most, may_embed=not knowledge.is_listed
                )
            if knowledge.has_articles and "docs" not in knowledge.searches:
                packed = await self._db.run(articles.packed_index, shop)
                words = await asyncio.to_thread(WordIndex.unpack, packed)
                knowledge.searches["docs"] = await asyncio.to_thread(
                    prepare, "docs", words, 3, may_embed=True
                )
        return knowledge.searches


def _question_list(entries: Entries, most_bytes: int) -> list[str]:
    """A line an entry; none if they do not all fit."""
    lines = [
        " ".join([str(number), *passage.row["question"].split()])
        for number, passage in entries.by_number.items()
    ]
    return lines if len("\n".join(lines).encode()) <= most_bytes else []
