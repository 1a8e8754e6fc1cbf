"""Each shop's FAQ and help articles as this process holds them: what goes in the prompt, and
what a search finds."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import sqlalchemy as sa
from tantivy import Query

from frugal.cost.meter import Payer
from frugal.knowledge import articles, faq
from frugal.knowledge.embeddings import Embedder, with_embeddings
from frugal.knowledge.faq import Entries
from frugal.knowledge.index import FORMAT, Row, documents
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
LONGEST_QUERY = 2000  # characters
MOST_EMBEDDED = 10_000  # passages; a larger collection is searched by words alone
WAIT_SECONDS = 5  # that a customer waits for their question to be embedded, and for new passages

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
    searches: list[Search] = field(default_factory=list)  # opened on first use
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    filling: asyncio.Lock = field(default_factory=asyncio.Lock)  # of the searches' vectors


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
        text, searches = text[:LONGEST_QUERY], await self._searches(shop)
        vector = await self._vector(shop, text, payer, WAIT_SECONDS) if payer else b""
        found = [await each.find(text, vector, is_guess) for each in searches] or [Found(0, [])]
        found.sort(key=lambda each: -each.relevance)
        return Found(found[0].relevance, [row for each in found for row in each.rows])

    async def _vector(self, shop: str, text: str, payer: Payer, wait: float | None) -> bytes:
        """The text's vector, if this shop is searched by meaning. It goes first, to show whether
        the provider embeds at all. Then come any passages that have none yet."""
        searches = [each for each in await self._searches(shop) if each.passages]
        if not (searches and self._embedder and text.strip()):
            return b""
        if not (made := await self._embedder.embed([text], payer, wait)):
            return b""
        with suppress(TimeoutError):  # the next search goes on from here
            async with asyncio.timeout(wait), self.loaded(shop).filling:
                for each in (each for each in searches if not each.vectors):
                    each.vectors = await self._embedder.vectors(shop, each.kind, each.passages)
        return made[0]

    async def embed(self, shop: str) -> None:
        """Embed what an import has brought, so that no customer waits for that."""
        if self._embedder:
            await self.load(shop)
            await self._vector(shop, "help", Payer(shop, ""), wait=None)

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

    @cached_property
    def _embedder(self) -> Embedder | None:
        return Embedder(self._db, models) if (models := with_embeddings(self._models)) else None

    async def _searches(self, shop: str) -> list[Search]:
        knowledge = self.loaded(shop)
        async with knowledge.opening:
            if knowledge.prompt and not knowledge.searches:
                knowledge.searches = await asyncio.to_thread(self._open, shop, knowledge)
        return knowledge.searches

    def _open(self, shop: str, knowledge: Knowledge) -> list[Search]:
        searches = []
        if passages := knowledge.entries.by_number.values():
            searches.append(Search("faq", FORMAT.build(documents(passages))))
        if knowledge.has_articles:
            searches.append(Search("docs", articles.word_index(self._db, shop)))
        for each in searches:
            if each.kind == "faq" and knowledge.is_listed:  # the model sees every question anyway
                each.most, each.least_coverage = 3, 0.2
            elif self._embedder and (size := each.index.num_docs) <= MOST_EMBEDDED:
                each.passages = [passage for _, passage in each.hits(Query.all_query(), size)]
        return searches


def _question_list(entries: Entries, most_bytes: int) -> list[str]:
    """A line an entry; none if they do not all fit."""
    lines = [
        " ".join([str(number), *passage.row["question"].split()])
        for number, passage in entries.by_number.items()
    ]
    return lines if len("\n".join(lines).encode()) <= most_bytes else []
