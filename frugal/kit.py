"""The services of one process for one domain."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any, get_args

from langchain_core.language_models import BaseChatModel

from frugal import project
from frugal.cache.cache import AnswerCache
from frugal.context import tokens
from frugal.context.engine import Engine
from frugal.cost.meter import Payer
from frugal.domain import domain_names, load_domain
from frugal.knowledge.base import KnowledgeBase
from frugal.learning.schemas import LOAD_TOOLS
from frugal.learning.store import LearnedStore
from frugal.models.batching import Batcher
from frugal.models.client import Models
from frugal.notifications import Notifier
from frugal.routing.rules import CORE_FILES, Rules
from frugal.routing.tiers import GROUND_RULES
from frugal.session import Identity, Session
from frugal.settings import SAMPLE_SHOP, Layer, Settings
from frugal.storage.conversation import Conversation
from frugal.storage.database import Database
from frugal.tools import builtin
from frugal.tools.toolbox import Toolbox

ENGINES_KEPT = 256  # one for each system prompt in use


class Kit:
    """What a process sets up once for a domain: its settings, database, models and tools."""

    def __init__(
        self,
        settings: Settings,
        domain: str = "",
        models: Mapping[str, BaseChatModel] | None = None,
    ) -> None:
        self.settings = settings
        self.name = domain = domain or project.main_of(domain_names(settings))
        self.domain = load_domain(domain, settings)
        locales = [
            project.folder() / "app/domains" / domain / "locales",
            settings.folder / "locales",
        ]
        self.rules = Rules([*CORE_FILES, *self.domain.rules], locales=locales)
        self.db = Database(settings.database)
        self.notifier = Notifier(self.db, settings, self.rules.locales)
        self.models = Models(settings, self.db, lambda: _stand_in(domain), models)
        self.knowledge = KnowledgeBase(self.db, self.models, domain, settings.context.window)
        built_in = builtin.tools | builtin.knowledge_tools(self.knowledge)
        self.toolbox = Toolbox(
            settings.domain(domain), settings.folder, self.domain.tools, built_in
        )
        self.tools = self.toolbox.tools
        self.learned = LearnedStore(self.db, domain)
        self.cache = AnswerCache(self.db, settings.cache, self.models)
        self.batcher = Batcher(settings.batch, self.models)
        self._engine = lru_cache(ENGINES_KEPT)(self._new_engine)
        self._tokenizer_tried = self._has_sample = False

    async def prepare_run(self, shop: str) -> str | None:
        """Load what a turn needs. Gives the cause, if some tools cannot be offered."""
        self.toolbox.start()
        if shop == SAMPLE_SHOP and not self._has_sample:
            await asyncio.to_thread(self.prepare, shop)
        await self.models.prepare()
        if not self.knowledge.loaded(shop).version:  # a run refreshes it with the conversation
            await self.knowledge.load(shop)
        return await self.connect()

    async def connect(self) -> str | None:
        """Bring the servers' tools up to date. Gives the cause, if some cannot be offered."""
        await self.toolbox.refresh()
        if self.toolbox.tools is not self.tools:
            self.tools = self.toolbox.tools
            self._engine.cache_clear()
        return self.toolbox.missing

    def system(self, shop: str) -> str:
        """The same for every customer and every call, so that providers can cache it."""
        policy = self.settings.shop(shop).policy
        parts = self.domain.prompt, GROUND_RULES, policy, self.knowledge.loaded(shop).prompt
        return "\n".join(filter(None, map(str.strip, parts)))

    def engine(self, shop: str) -> Engine:
        """The context engine. Its `tools` are the schemas that this shop's models are offered."""
        return self._engine(self.system(shop), bool(self.knowledge.loaded(shop).prompt))

    def prompt_tokens(self, shop: str) -> int:
        return self.engine(shop).prompt_tokens

    def session(self, who: Identity, thread: str, text: str = "") -> Session:
        """Its conversation is empty until a run loads it. `text` gives the language."""
        settings = self.settings
        if settings.is_control(who.shop, thread):
            settings = settings.model_copy(update={"without": frozenset(get_args(Layer))})
        language = settings.shop(who.shop).language
        if text:
            language = self.rules.language_of(text, language)
        return Session(
            who,
            thread,
            self.name,
            language,
            conversation := Conversation(self.db, who.shop, thread),
            Payer(who.shop, thread, transcript=conversation.read),
            settings=settings,
            db=self.db,
            models=self.models,
            rules=self.rules,
            tools=self.tools,
            cache=self.cache,
            batcher=self.batcher,
        )

    def identity(self, shop: str, customer: str | None) -> Identity:
        """Who a trusted caller speaks as. With no `customer`, the sample shop uses its sample one,
        unless visitors sign in by a tool."""
        tools: Any = [*self.tools.values(), *self.toolbox.settings.tools.values()]
        is_sample = shop == SAMPLE_SHOP and not any(each.signs_in for each in tools)
        return Identity(shop, customer or (self.domain.sample_customer if is_sample else None))

    def prepare(self, shop: str) -> None:
        """Give the sample shop its data."""
        if shop == SAMPLE_SHOP and self.domain.seed:
            self.domain.seed(self.db)
        self._has_sample |= shop == SAMPLE_SHOP

    async def load_tokenizer(self) -> None:
        """Put off until a model is needed, since it takes longer than a free answer does."""
        if not self._tokenizer_tried:
            await asyncio.to_thread(tokens.load)
            self._tokenizer_tried = True
            self._engine.cache_clear()  # their token counts were estimates

    async def aclose(self) -> None:
        await self.toolbox.aclose()
        await self.learned.save()
        await self.models.aclose()
        await asyncio.to_thread(self.notifier.close)
        self.db.close()

    def _new_engine(self, system: str, has_knowledge: bool) -> Engine:
        schemas = [
            tool.schema
            for name, tool in self.tools.items()
            if name != LOAD_TOOLS and (has_knowledge or name != "search_faq")
        ]
        ranked = frozenset(name for name, tool in self.tools.items() if tool.ranked)
        writes = frozenset(name for name, tool in self.tools.items() if tool.writes)
        marks = self.rules.marks
        return Engine(self.settings.context, system, schemas, ranked, marks, writes=writes)


def _stand_in(domain: str) -> Any:
    """Loaded by name, and only when no provider is set, so that production never imports it."""
    return import_module("frugal.testing").for_domain(domain)
