"""The one way to call a model: by role, with retries, fallbacks, a deadline and a bill."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from frugal.cost import budget, ledger
from frugal.cost.meter import Payer
from frugal.cost.prices import Pricing
from frugal.errors import FrugalError
from frugal.messages import Message, json_in, text_of, to_json
from frugal.models.attempt import Attempt
from frugal.models.chats import Chats
from frugal.models.endpoints import STAND_IN, Chain, Endpoint, resolve
from frugal.models.errors import ABOUT_THE_REQUEST, RETRIED, BadOutput, Fault, ModelError
from frugal.models.reply import Completion
from frugal.models.request import Json, Request, mend
from frugal.privacy.placeholders import Placeholders
from frugal.rates import Rates
from frugal.schema import slim_schema
from frugal.settings import Settings
from frugal.storage.database import Database

log = logging.getLogger(__name__)

Schema = TypeVar("Schema", bound=BaseModel)

REST_SECONDS = 30  # how long an endpoint that failed is tried last
LEAST_FAIR_SECONDS = 0.1  # an endpoint that was given less time than this is not rested
PATIENCE_SECONDS = 5  # a longer Retry-After sends the call to the fallback, if there is one
MOST_MENDS = 4  # times that a rejected request is changed to suit the provider, and sent again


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
        self._all_settings, self._db, self._is_prepared = settings, db, False
        self.chains = resolve(self.settings, chat_models)
        self.endpoints = list(dict.fromkeys(e for c in self.chains.values() for e in c.endpoints))
        self.pricing = cache(lambda e: Pricing(e.model, e.provider, self.settings, self.context))
        for endpoint in self.endpoints:
            budget.require_price(settings, endpoint.model, self.pricing(endpoint).rates)
        self.is_stand_in = any(each.provider == STAND_IN for each in self.endpoints)
        self.provider: Any = stand_in() if stand_in and self.is_stand_in else None
        self.chats = Chats(self.settings.timeout, self.provider)

    def has(self, role: str) -> bool:
        return role in self.chains

    def model(self, role: str) -> str:
        return self._chain(role).endpoints[0].model

    async def prepare(self) -> None:
        """Load the prices, and what has been learned of each provider's cache. It reads once."""

        def load(connection: sa.Connection) -> None:
            stored = dict[str, Any](connection.execute(ledger.cache_evidence.select()).all())
            for endpoint in self.endpoints:
                pricing = self.pricing(endpoint)
                pricing.cache.believe(pricing.cache.evidence or stored.get(endpoint.address, {}))
                pricing.rates()  # the price list comes from disk

        if not self._is_prepared:
            await self._db.run(load)
            self._is_prepared = True

    def rates(self, role: str) -> Rates | None:
        """How the role's model bills and caches, as far as its usage reports have shown. None if
        its price is unknown."""
        first, options = next(iter(self._chain(role).options.items()))
        tier = options.get("service_tier") or getattr(first.given, "service_tier", None)
        return self.pricing(first).rates(tier or "")

    def planning_rates(self, role: str) -> Rates:
        """As `rates`, with typical prices where the model's are unknown."""
        return self.rates(role) or self.pricing(self.chains[role].endpoints[0]).planning_rates()

    def only(self, role: str, endpoint: Endpoint) -> "Models":
        """A copy with just this role and endpoint, so that no fallback hides a fault."""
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

        unlike: a model to avoid, unless no other chat model is configured.
        fields: any others of a `Request`, such as `tools` and `on_text`.
        """
        chain = self._chain(role)
        cap = max_tokens or chain.max_tokens
        options = (unlike and self._other_than(unlike, role)) or chain.options
        request = Request(purpose, payer, messages, cap, chain.effort, **fields)
        await self.prepare()
        if not (kinds := self._all_settings.shop(payer.shop).hide):
            return await self._first_to_answer(options, request)
        # The details that the shop hides go out as placeholders, and are put back in the reply.
        hidden, on_text, shrink = Placeholders(kinds, payer.thread), request.on_text, request.shrink
        hidden.learn(await payer.transcript() if payer.transcript else ())
        request.messages = hidden.hide(messages)
        request.on_text = on_text and partial(hidden.pass_on, on_text)
        request.shrink = shrink and (lambda: hidden.hide(shrink()))
        reply = await self._first_to_answer(options, request)
        if request.on_text:
            request.on_text("")  # flushes text that was held as the start of a possible placeholder
        return replace(reply, message=hidden.restore(reply.message))

    async def structured(
        self, role: str, messages: Sequence[Message], payer: Payer, schema: type[Schema], **how: Any
    ) -> Schema:
        """`how` is as for `complete`. The schema goes in the prompt, as `response_format` is not
        portable."""
        system = [text_of(each) for each in messages[:1] if each["role"] == "system"]
        form = f"Reply with one JSON object.\nJSON schema: {to_json(slim_schema(schema))}"
        notes: list[str] = []
        for _ in range(2):
            head = {"role": "system", "content": "\n".join([*system, *notes, form])}
            reply = await self.complete(role, [head, *messages[len(system) :]], payer, **how)
            try:
                return schema.model_validate_json(json_in(reply.message))
            except ValidationError as error:
                first = error.errors()[0]
                notes = [f"Your last reply was invalid: {list(first['loc'])} {first['msg']}."]
        raise BadOutput(f"{reply.model} twice gave no valid JSON. Give {role} another model.")

    async def embed(
        self, texts: Sequence[str], payer: Payer, purpose: str = "embed"
    ) -> list[list[float]]:
        if not texts:
            return []
        asked = [{"role": "user", "content": text} for text in texts]
        how: Json = {"purpose": purpose, "embeds": True, "keep": False}
        return list((await self.complete("embeddings", asked, payer, **how)).message["vectors"])

    async def near_limit(self, payer: Payer) -> bool:
        budgets = budget.Budgets(self._all_settings, payer)
        has_limits = bool(budget.limits(budgets.budget, budget.LASTING))
        return has_limits and await self._db.run(budgets.is_near)

    async def aclose(self) -> None:
        await self.chats.aclose()

    async def _first_to_answer(self, options: dict[Endpoint, Json], request: Request) -> Completion:
        """`options` has the endpoints in order, each with what is added to its requests."""
        deadline, now = request.payer.started + self.settings.turn_seconds, time.time()
        queue = sorted(options, key=lambda e: (e.resting_until > now, e.model != request.prefer))
        faults: dict[Endpoint, Fault] = {}
        for endpoint in queue:
            await self.chats.open(endpoint)
            # Half of the time is kept for the fallbacks, in case this one hangs.
            is_last, now = endpoint is queue[-1], time.time()
            until = deadline if is_last else (now + deadline) / 2
            try:
                own = replace(request, options=options[endpoint])
                reply = await self._keep_trying(endpoint, own, until, is_last)
                endpoint.resting_until = 0
                return reply
            except Fault as fault:
                faults[endpoint] = fault
                if fault.kind not in ABOUT_THE_REQUEST and until - now > LEAST_FAIR_SECONDS:
                    endpoint.resting_until = time.time() + max(REST_SECONDS, min(fault.wait, 600))
                if not is_last:
                    log.warning("%s Trying a fallback.", endpoint.explain(Fault(fault.kind)))
        bad_output = all(fault.kind in ("empty", "capped") for fault in faults.values())
        causes = " ".join(endpoint.explain(fault) for endpoint, fault in faults.items())
        raise (BadOutput if bad_output else ModelError)(causes)

    async def _keep_trying(
        self, endpoint: Endpoint, request: Request, until: float, is_last: bool
    ) -> Completion:
        budgets, retries, mends = budget.Budgets(self._all_settings, request.payer), 0, 0
        while time.time() < until:
            chat, traits = await self.chats.open(endpoint), dict(endpoint.traits)
            attempt = Attempt(self._db, budgets, self.pricing(endpoint), endpoint, request)
            try:
                return await attempt.run(chat, until)
            except Fault as fault:
                if fault.kind == "overflow" and request.shrink:
                    request = replace(request, messages=request.shrink(), shrink=None)
                    continue
                # Another call may have met the same refusal and mended it first.
                was_mended = fault.kind in ("rejected", "missing") and traits != endpoint.traits
                if mends < MOST_MENDS and (was_mended or mend(endpoint, request, fault)):
                    mends += 1
                    continue
                if fault.kind == "capped":
                    request = replace(request, max_tokens=max(request.max_tokens * 2, 1000))
                wait = fault.wait + self.settings.backoff * 2**retries * random.uniform(0.5, 1)
                may_retry = fault.kind in RETRIED and retries < self.settings.retries
                is_patient = is_last or fault.wait <= PATIENCE_SECONDS
                if not (may_retry and is_patient and time.time() + wait < until):
                    raise
                retries += 1
                await asyncio.sleep(wait)
        raise Fault("timeout")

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
