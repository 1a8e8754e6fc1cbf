"""What a tool, a node or a lookup is handed: whom it works for, and the services it may use."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal, Protocol

from frugal.cache.cache import AnswerCache
from frugal.cost.meter import Payer
from frugal.errors import FrugalError, ToolError
from frugal.messages import call_by_code, side_request, text_of
from frugal.models.batching import Batcher
from frugal.models.client import Models
from frugal.models.errors import ModelError, OverBudget
from frugal.rates import Reader
from frugal.routing.rules import Rules
from frugal.settings import SAMPLE_SHOP, Settings
from frugal.settings.shop import ShopSettings
from frugal.storage.conversation import Conversation
from frugal.storage.database import Database

VISITOR = "visitor:"  # starts the made-up name of a customer who has not signed in


@dataclass(frozen=True)
class Identity:
    """Set by the server's authentication, the CLI's flags or a `signs_in` tool; never a model."""

    shop: str = SAMPLE_SHOP
    customer: str | None = None
    role: Literal["customer", "staff"] = "customer"
    name: str = "staff"  # of a member of staff, for the audit trail
    address: str | None = None  # a digest of where a visitor connects from, to limit attempts

    def __post_init__(self) -> None:
        if not self.shop or "/" in self.shop:
            raise FrugalError(f"{self.shop!r} cannot name a shop. Choose a name without a slash.")

    @property
    def is_signed_in(self) -> bool:
        return self.customer is not None and not self.customer.startswith(VISITOR)


class RunnableTool(Protocol):
    async def run(self, session: "Session", arguments: dict[str, Any]) -> Any: ...


@dataclass
class Session:
    """One customer's conversation, and the services that work on it."""

    who: Identity
    thread: str
    domain: str
    language: str
    conversation: Conversation
    payer: Payer  # model calls are charged to it

    settings: Settings
    db: Database
    models: Models
    rules: Rules
    tools: Mapping[str, RunnableTool]
    cache: AnswerCache
    batcher: Batcher

    now: float = field(default_factory=time.time)
    action_key: str | None = None  # while a risky tool runs: the same on every retry

    @property
    def shop(self) -> ShopSettings:
        return self.settings.shop(self.who.shop)

    @property
    def today(self) -> date:
        """In the shop's time zone."""
        return datetime.fromtimestamp(self.now, self.settings.timezone(self.who.shop)).date()

    @property
    def place(self) -> dict[str, Any]:
        """The key of this conversation's rows in the database."""
        return {"shop": self.who.shop, "thread": self.thread}

    def reader(self, tier: str) -> Reader:
        """The tier's model, as it would price a request that is sent now."""
        return Reader(tier, self.models.planning_rates(tier), time.time())

    def say(self, phrase: str, /, **values: object) -> str:
        """A phrase, in the customer's language."""
        return self.rules.say(phrase, self.language, **values)

    async def ask(self, instructions: str, purpose: str, case: Any) -> str:
        """Put a side question to the cheap model. Empty if it gives no whole answer."""
        request = side_request(instructions, case)
        try:
            reply = await self.models.complete("cheap", request, self.payer, purpose=purpose)
        except (ModelError, OverBudget):
            return ""
        return text_of(reply.message).strip() if reply.complete else ""

    async def yes_or_no(self, question: str, purpose: str, case: Any) -> bool | None:
        """None if the cheap model gives neither."""
        word = re.match(r"\W*(yes|no)\b", (await self.ask(question, purpose, case)).lower())
        return word[1] == "yes" if word else None

    async def fetch(self, name: str, /, **arguments: Any) -> Any:
        """Call a tool on the model's behalf. The call and its result, or its refusal (which is
        raised again), enter the transcript as if the model had asked."""
        try:
            result = await self.tools[name].run(self, arguments)
        except ToolError as refusal:
            self.record(name, arguments, refusal)
            raise
        self.record(name, arguments, result)
        return result

    def record(self, name: str, arguments: dict[str, Any], result: Any) -> None:
        """As `fetch`, for a result that is already at hand."""
        self.conversation.add(call_by_code(name, arguments, result))
