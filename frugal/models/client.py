"""The one way to call a model: by role, with retries, fallbacks, a deadline and a bill."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from frugal.cost import budget, caching, prices
from frugal.cost.meter import Payer
from frugal.errors import FrugalError
from frugal.messages import Message, json_in, text_of, to_json
from frugal.models import learned
from frugal.models.caller import Caller
from frugal.models.chats import Chats
from frugal.models.endpoints import STAND_IN, Endpoint
from frugal.models.errors import BadOutput
from frugal.models.reply import Completion
from frugal.models.request import Json, Request
from frugal.models.roles import Chain, resolve
from frugal.privacy.placeholders import Placeholders
from frugal.rates import Rates
from frugal.schema import slim_schema
from frugal.settings import Settings
from frugal.storage.database import Database

Schema = TypeVar("Schema", bound=BaseModel)


class Models:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        stand_in: Callable[[], Any] | None = None,
        chat_models: Mapping[str, Any] | None = None,
    ) -> None:
        """`chat_models` maps a role to any LangChain chat model, or to a list of one and its
        fallbacks. `stand_in` makes a `frugal.testing.StandIn`, and is called only when there is
        neither a chat model nor a provider."""
        self.settings, self.context = settings.models, settings.context
        self.chains = resolve(self.settings, chat_models)
        self.endpoints = list(dict.fromkeys(e for c in self.chains.values() for e in c.endpoints))
        budget.require_prices(settings, [(each.provider, each.model) for each in self.endpoints])
        self.is_stand_in = any(each.provider == STAND_IN for each in self.endpoints)
        self.provider: Any = stand_in() if stand_in and self.is_stand_in else None
        self.chats = Chats(self.settings, self.provider and self.provider.async_client)
        self._caller, self._is_prepared = Caller(settings, db, self.chats), False

    def has(self, role: str) -> bool:
        return role in self.chains

    def model(self, role: str) -> str:
        return self._chain(role).endpoints[0].model

    async def prepare(self) -> None:
        """Load what has been learned, which `rates` needs. Only the first call reads it."""
        if not self._is_prepared:
            await self._caller.db.run(learned.load, self.endpoints)
            self._is_prepared = True

    def rates(self, role: str) -> Rates | None:
        """How the role's model bills and caches, as far as its usage reports have shown. None if
        its price is unknown."""
        first, options = next(iter(self._chain(role).options.items()))
        tier = options.get("service_tier") or getattr(first.given, "service_tier", None) or ""
        listed = prices.rates(first.model, self.settings, first.provider, tier)
        return listed and caching.corrected(listed, first.evidence, self.context)

    def planning_rates(self, role: str) -> Rates:
        """As `rates`, with typical prices where the model's are unknown."""
        first = self._chain(role).endpoints[0]
        typical = prices.typical_rates(first.model)
        return self.rates(role) or caching.corrected(typical, first.evidence, self.context)

    def only(self, role: str, endpoint: Endpoint) -> "Models":
        """With this one role and endpoint, so that no fallback hides a fault."""
        alone, chain = copy(self), self.chains[role]
        alone.chains = {role: replace(chain, options={endpoint: chain.options[endpoint]})}
        return alone

    async def complete(
        self,
        role: str,
        messages: Sequence[Message],
        payer: Payer,
        *,
        purpose: str,
        max_tokens: int | None = None,
        unlike: str | None = None,
        **fields: Any,
    ) -> Completion:
        """Raises ModelError if no model answers, or OverBudget.

        unlike: a model that answers only if no other chat model is configured.
        fields: any others of a `Request`, such as `tools` and `on_text`.
        """
        await self.prepare()
        chain = self._chain(role)
        cap = max_tokens or chain.max_tokens
        options = (unlike and self._other_than(unlike, role)) or chain.options
        request = Request(purpose, payer, messages, cap, chain.effort, **fields)
        return await self._answer(options, request)

    async def structured(
        self,
        role: str,
        messages: Sequence[Message],
        payer: Payer,
        schema: type[Schema],
        *,
        purpose: str,
        unlike: str | None = None,
    ) -> Schema:
        """The schema goes in the prompt, as `response_format` is not portable."""
        system = [text_of(each) for each in messages[:1] if each["role"] == "system"]
        form = f"Reply with one JSON object.\nJSON schema: {to_json(slim_schema(schema))}"
        notes: list[str] = []
        for _ in range(2):
            head = {"role": "system", "content": "\n".join([*system, *notes, form])}
            asked = [head, *messages[len(system) :]]
            reply = await self.complete(role, asked, payer, purpose=purpose, unlike=unlike)
            try:
                return schema.model_validate_json(json_in(reply.message))
            except ValidationError as error:
                first = error.errors()[0]
                notes = [f"Your last reply was invalid: {list(first['loc'])} {first['msg']}."]
        cure = f"Give the {role} role another model."
        raise BadOutput(f"{reply.model} twice gave no valid JSON. {cure}")

    async def embed(
        self, texts: Sequence[str], payer: Payer, purpose: str = "embed"
    ) -> list[list[float]]:
        if not texts:
            return []
        asked = [{"role": "user", "content": text} for text in texts]
        request = Request(purpose, payer, asked, embeds=True, keep=False)
        reply = await self._answer(self._chain("embeddings").options, request)
        return list(reply.message["vectors"])

    async def near_limit(self, payer: Payer) -> bool:
        db, limits = self._caller.db, budget.budget_of(self._caller.settings, payer.shop)
        return budget.has_limits(limits) and await db.run(budget.is_near, limits, payer)

    async def aclose(self) -> None:
        await self.chats.aclose()

    async def _answer(self, options: Mapping[Endpoint, Json], request: Request) -> Completion:
        """The details that the shop hides go out as placeholders, and are put back in the reply."""
        payer, on_text, shrink = request.payer, request.on_text, request.shrink
        if not (kinds := self._caller.settings.shop(payer.shop).hide):
            return await self._caller.first_answer(options, request)
        hidden = Placeholders(kinds, salt=payer.thread)
        hidden.learn(await payer.transcript() if payer.transcript else ())
        request.messages = hidden.hide(request.messages)
        request.on_text = on_text and partial(hidden.pass_on, on_text)
        request.shrink = shrink and (lambda: hidden.hide(shrink()))
        reply = await self._caller.first_answer(options, request)
        if request.on_text:
            request.on_text("")
        return replace(reply, message=hidden.restore(reply.message))

    def _chain(self, role: str) -> Chain:
        if role not in self.chains:
            raise FrugalError(f"No model has the role {role!r}. Add [models.roles.{role}].")
        return self.chains[role]

    def _other_than(self, model: str, role: str) -> dict[Endpoint, Json]:
        """The role's other endpoints, or else those of the first role that has any."""
        for name in role, "strong", *self.chains:
            options = self.chains[name].options
            others = {e: options[e] for e in options if _bare(e.model) != _bare(model)}
            if others and name != "embeddings":
                return others
        return {}


def _bare(model: str) -> str:
    return model.rpartition("/")[2].lower()
