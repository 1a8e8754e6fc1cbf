"""Each shop's FAQ and help articles as this process holds them: what goes in the prompt, and
what a search finds."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import sqlalchemy as sa
from tantivy import Query

from frugal.cost.meter import Payer
from frugal.knowledge import articles, faq
from frugal.knowledge.embeddings import Embedder, with_embeddings
from frugal.knowledge.faq import Entries
from frugal.knowledge.index import FORMAT, Found, Search, documents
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


class Knowledge:
    """One version of one shop's FAQ and articles. `room` is the bytes that a list may take."""

    def __init__(
        self, version: tuple[object, ...], entries: Entries, titles: Sequence[str], room: int
    ) -> None:
        self.version, self.entries, self.has_articles = version, entries, bool(titles)
        self.searches: dict[str, Search] = {}  # "faq" and "docs", opened on first use
        self.opening, self.embedding = asyncio.Lock(), asyncio.Lock()

        asked = (f"{number} {each.row['question']}" for number, each in entries.by_number.items())
        questions = "\n".join(" ".join(each.split()) for each in asked)
        self.is_listed = 0 < len(questions.encode()) <= room  # they are in the prompt
        how = f"{LISTED_FAQ}\n{questions}" if self.is_listed else UNLISTED_FAQ
        lines = [f"{CITE_FAQ} {how}"] if questions else []
        if titles:
            named = "; ".join(titles).encode()[: min(TITLE_LIST_BYTES, room // 4)]
            lines.append(f"{CITE_ARTICLES} {named.decode(errors='ignore')}")
        self.prompt = "\n".join(lines)  # for the system message; empty if there is nothing


NOT_LOADED = Knowledge((), Entries([]), [], 0)


class KnowledgeBase:
    def __init__(self, db: Database, models: Models, domain: str, window: int) -> None:
        self._db, self._models, self._domain = db, models, domain
        self._room = min(QUESTION_LIST_BYTES, window)  # at most a quarter of the window
        self._of_shop: dict[str, Knowledge] = {}

    async def load(self, shop: str) -> Knowledge:
        """As `refresh`, in a transaction of its own."""
        return await self._db.run(self.refresh, shop)

    def refresh(self, connection: sa.Connection, shop: str) -> Knowledge:
        """What is stored now. Only its version is read, unless that has changed."""
        version = tuple(connection.execute(_VERSION, {"shop": shop}).one())
        if version != self.loaded(shop).version:
            entries = Entries(faq.read(connection, shop, self._domain))
            titles = connection.scalar(sa.select(articles.table.c.titles).filter_by(shop=shop))
            self._of_shop[shop] = Knowledge(version, entries, titles or [], self._room)
        return self.loaded(shop)

    def loaded(self, shop: str) -> Knowledge:
        return self._of_shop.get(shop, NOT_LOADED)

    async def find(
        self, shop: str, text: str, payer: Payer | None, *, is_guess: bool = False
    ) -> Found:
        """FAQ entries and sections of articles. `is_guess` means that the text is a customer's
        message, which may be about neither. With no payer, no embedding model is called."""
        text, searches = text[:LONGEST_QUERY], await self._searches(shop)
        vector = await self._vector(shop, text, payer, WAIT_SECONDS) if payer else b""
        found = [await each.find(text, vector, is_guess) for each in searches.values()]
        found.sort(key=lambda each: -each.relevance)
        rows = [row for each in found for row in each.rows]
        return Found(found[0].relevance if found else 0, rows)

    async def embed(self, shop: str) -> None:
        """Embed what an import has brought, so that no customer waits for that."""
        if self._embedder:
            await self.load(shop)
            await self._vector(shop, "help", Payer(shop, ""), wait=None)

    async def _vector(self, shop: str, text: str, payer: Payer, wait: float | None) -> bytes:
        """The text's vector, if this shop is searched by meaning. It goes first, to show whether
        the provider embeds at all. Then come any passages that have none yet."""
        searches = await self._searches(shop)
        if not (self._embedder and text.strip() and any(s.passages for s in searches.values())):
            return b""
        if not (made := await self._embedder.embed([text], payer, wait)):
            return b""
        with suppress(TimeoutError):  # the next search goes on from here
            async with asyncio.timeout(wait), self.loaded(shop).embedding:
                for kind, search in searches.items():
                    if search.passages and not search.vectors:
                        texts = [f"{each.heading}\n{each.text}" for each in search.passages]
                        search.vectors = await self._embedder.vectors(shop, kind, texts)
        return made[0]

    @cached_property
    def _embedder(self) -> Embedder | None:
        return Embedder(self._db, models) if (models := with_embeddings(self._models)) else None

    async def _searches(self, shop: str) -> dict[str, Search]:
        knowledge = self.loaded(shop)
        async with knowledge.opening:
            if knowledge.prompt and not knowledge.searches:
                knowledge.searches = await asyncio.to_thread(self._open, shop, knowledge)
        return knowledge.searches

    def _open(self, shop: str, knowledge: Knowledge) -> dict[str, Search]:
        searches = {}
        if passages := knowledge.entries.by_number.values():
            searches["faq"] = Search(FORMAT.build(documents(passages)))
        if knowledge.has_articles:
            searches["docs"] = Search(articles.word_index(self._db, shop))
        for kind, each in searches.items():
            if kind == "faq" and knowledge.is_listed:  # the model sees every question anyway
                each.most, each.least_coverage = 3, 0.2
            elif self._embedder and (size := each.index.num_docs) <= MOST_EMBEDDED:
                each.passages = [passage for _, passage in each.hits(Query.all_query(), size)]
        return searches
