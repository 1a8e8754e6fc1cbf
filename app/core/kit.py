"""The services of one process for one domain."""

import asyncio
from functools import cache
from typing import Any

from app.core import builtin_tools
from app.core.answers.cache import AnswerCache
from app.core.answers.faq import Faq
from app.core.answers.rules import CORE_FILES, Rules
from app.core.context import tokens
from app.core.context.engine import Engine
from app.core.domain import load_domain
from app.core.llm.batching import Batcher
from app.core.llm.client import Models
from app.core.llm.meter import Tab
from app.core.messages import to_json
from app.core.registry import Registry
from app.core.session import Identity, Session
from app.core.settings import SAMPLE_SHOP, Settings
from app.core.storage import Database
from app.core.text import language_of


class Kit:
    def __init__(self, settings: Settings, domain: str = "shop") -> None:
        self.settings = settings
        self.name = domain
        self.domain = load_domain(domain)
        self.rules = Rules([*CORE_FILES, *self.domain.rules])
        self.tools = Registry(self.domain.tools | builtin_tools.tools)
        self.schemas: list[dict[str, Any]] = [tool.schema for tool in self.tools.values()]
        self.db = Database(settings.database)
        self.models = Models(settings, self.db, self.domain.stand_in)
        self.faq = Faq(self.db)
        self.cache = AnswerCache(self.db, settings.cache, self.models)
        self.batcher = Batcher(settings.batch, self.models)
        self.engine = cache(self._engine)
        self.prompt_tokens = cache(self._prompt_tokens)
        self._tokenizer_tried = False

    def system(self, shop: str) -> str:
        """The same for every customer and every call, so that providers can cache it."""
        return f"{self.domain.prompt}\n{self.settings.shop(shop).policy}".strip()

    def session(self, who: Identity, thread: str, text: str = "") -> Session:
        """For work outside the graph. `text` gives the language."""
        language = language_of(text) or self.settings.shop(who.shop).language
        return Session(self, who, thread, Tab(who.shop, thread), language)

    def identity(self, shop: str, customer: str | None) -> Identity:
        """From the CLI's flags. In the sample shop, one is its sample customer unless told."""
        return Identity(
            shop, customer or (self.domain.sample_customer if shop == SAMPLE_SHOP else None)
        )

    def prepare(self, shop: str) -> None:
        if shop == SAMPLE_SHOP and self.domain.seed:
            self.domain.seed(self.db)

    async def load_tokenizer(self) -> None:
        """Put off until a model is needed, since it takes longer than a free answer does."""
        if not self._tokenizer_tried:
            await asyncio.to_thread(tokens.load)
            self._tokenizer_tried = True
            self.prompt_tokens.cache_clear()

    async def aclose(self) -> None:
        await self.models.aclose()
        self.db.close()

    def _engine(self, shop: str) -> Engine:
        ranked = frozenset(name for name, tool in self.tools.items() if tool.ranked)
        return Engine(
            self.settings.context, self.system(shop), self.schemas, ranked, self.rules.marks
        )

    def _prompt_tokens(self, shop: str) -> int:
        return tokens.count(self.system(shop)) + tokens.count(to_json(self.schemas))
