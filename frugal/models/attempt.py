"""One request to one endpoint. It is checked against the budgets and entered in the ledger before
it is sent, and settled whatever becomes of it."""

import asyncio
import secrets
import time
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import orjson
import sqlalchemy as sa

from frugal import history
from frugal.cost import ledger, meter, requests
from frugal.cost.budget import Budgets, Gauge
from frugal.cost.meter import Usage, service_tier_of, usage_of
from frugal.cost.prices import Pricing
from frugal.errors import FrugalError
from frugal.models.convert import for_endpoint
from frugal.models.endpoints import Endpoint
from frugal.models.errors import Fault, OverBudget, fault_of
from frugal.models.reply import Completion, Draft
from frugal.models.request import Request, bound, output_cap, parameters
from frugal.storage.database import Database, put

UNSEEN_OUTPUT = 400  # tokens assumed of a reply that never arrived
# A call that is still not settled this long after its deadline is billed at its estimate. The
# wait is long because a turn may run slow tools before it settles the call.
GRACE_SECONDS = 120


class Attempt:
    def __init__(
        self, db: Database, budgets: Budgets, pricing: Pricing, endpoint: Endpoint, request: Request
    ) -> None:
        self.db, self.budgets, self.pricing, self.endpoint = db, budgets, pricing, endpoint
        tidy = history.tidy(request.messages, endpoint.name, mistral="mistral" in endpoint.traits)
        self.request, self.payer = replace(request, messages=tidy), request.payer
        self.draft = Draft(endpoint, self.request)
        self.entry = self._estimate()  # its row in the ledger

    async def run(self, chat: Any, deadline: float) -> Completion:
        """Raises Fault, or OverBudget if the most that the call could cost does not fit."""
        await self._enter(deadline)
        outcome, cause, may_be_billed = "abandoned", None, True
        try:
            async with asyncio.timeout(deadline - time.time()):
                completion = await (self._embed if self.request.embeds else self._chat)(chat)
            outcome = "ok"
            return completion
        except FrugalError:
            raise
        except Exception as error:
            fault = fault_of(error, self.endpoint.key, self.endpoint.traits)
            outcome, cause = fault.kind, self.endpoint.explain(fault)
            may_be_billed = fault.may_be_billed or bool(self.draft.pieces)
            self.draft.void()
            raise fault from None
        finally:
            await self._settle(outcome, cause, may_be_billed)

    async def _chat(self, chat: Any) -> Completion:
        endpoint, request, draft = self.endpoint, self.request, self.draft
        asked, checksum = for_endpoint(request.messages, request.tools, endpoint)
        model, options = bound(chat, endpoint, request), parameters(endpoint, request)
        # The run's callbacks are inherited. The tag keeps the call out of the graph's stream of
        # messages, where customers would see reasoning, usage and side calls.
        config = {"tags": ["nostream"], "metadata": {"purpose": request.purpose}}
        # Our own HTTP clients time silence themselves, and hear keep-alive lines that we do not.
        silence = self.budgets.settings.models.timeout if endpoint.given else None
        async with asyncio.timeout(silence) as timer:
            if request.on_text is None:
                draft.add(await model.ainvoke(asked, config, **options))
            else:
                async with aclosing(model.astream(asked, config, **options)) as chunks:
                    async for chunk in chunks:
                        timer.reschedule(silence and asyncio.get_running_loop().time() + silence)
                        draft.add(chunk)
        return draft.finished(checksum)

    async def _embed(self, chat: Any) -> Completion:
        endpoint, texts = self.endpoint, [each["content"] for each in self.request.messages]
        if endpoint.api == "anthropic":
            raise Fault("missing", "Anthropic has no embeddings")
        name = endpoint.deployment or endpoint.model
        vectors, usage = await chat.embed(name, texts, self.request.options)
        self.draft.add(usage)
        if len(vectors) != len(texts):
            raise Fault("empty")
        return Completion({"vectors": vectors}, endpoint.model)

    def _estimate(self) -> dict[str, Any]:
        """What the call is likely to cost, and the most that it could."""
        request, cap = self.request, output_cap(self.endpoint, self.request)
        # Chinese, English and JSON all take about four bytes a token, and more than two.
        size = len(orjson.dumps([request.messages, request.tools]))
        likely = Usage(size // 4, output_tokens=min(cap, UNSEEN_OUTPUT))
        most = Usage(size // 2, cache_write_tokens=size // 2, output_tokens=cap)
        # A cheaper service tier may be asked for and not granted.
        tier = "priority" if request.options.get("service_tier") == "priority" else ""
        return {
            "id": secrets.token_hex(6),
            **{name: getattr(self.payer, name) for name in ("shop", "thread", "turn", "tier")},
            "provider": self.endpoint.provider,
            "model": self.endpoint.model,
            "purpose": request.purpose,
            "outcome": "unfinished",
            "seconds": 0,
            **self.pricing.line(likely, True, tier),
            "held_picodollars": self.pricing.line(most, True, tier)["picodollars"],
            "held_tokens": most.input_tokens + cap,
        }

    async def _enter(self, deadline: float) -> None:
        """Reserve the call's cost. If only calls in flight fill the budget, wait for them."""
        self.entry["held_until"], pause = deadline + GRACE_SECONDS, 0.02
        while obstacle := await self._try_to_enter():
            if not obstacle.may_clear or time.time() + pause >= deadline:
                await self.db.run(self.budgets.refuse, obstacle)
                cure = "and the next call could pass it. Raise that budget."
                raise OverBudget(f"Shop {self.payer.shop}: {obstacle}, {cure}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)

    async def _try_to_enter(self) -> Gauge | None:
        entry, request, unsettled = self.entry, self.request, self.payer.unsettled or []
        earlier = list(unsettled)

        def enter(connection: sa.Connection) -> Gauge | None:
            most = ledger.Cost(entry["held_picodollars"], entry["held_tokens"])
            if obstacle := self.budgets.obstacle(connection, most, earlier):
                return obstacle
            entry["at"], sent = time.time(), {}
            if request.keep:
                sent = requests.columns_for(connection, entry, request.messages, request.tools)
            hour = ledger.hour_of(entry["at"], self.budgets.budget)
            ledger.record(connection, entry | sent, hour)
            return None

        entering = asyncio.ensure_future(self.db.run(enter))
        try:
            obstacle = await asyncio.shield(entering)
        except asyncio.CancelledError:  # the transaction goes on, but nothing will be sent
            if not await entering:
                await self._settle("abandoned", None, may_be_billed=False)
            raise
        # The earlier calls leave the list only after the commit. Settling one twice does no harm.
        unsettled[:] = [each for each in unsettled if each not in earlier]
        return obstacle

    async def _settle(self, outcome: str, cause: str | None, may_be_billed: bool) -> None:
        bill = {"outcome": outcome, "cause": cause, "seconds": time.time() - self.entry["at"]}
        has_learned = False
        if may_be_billed:
            request, reply = self.request, self.draft.merged()
            is_cut = self.draft.is_cut or not self.draft.pieces
            unseen = self.entry["output_tokens"] if is_cut else 0
            usage, estimated = usage_of(reply, request.messages, request.tools, unseen)
            has_learned = not estimated and self._learn_caching(usage)
            tier = service_tier_of(reply) or request.options.get("service_tier", "")
            line = self.pricing.line(usage, estimated, tier)
            spent = {self.endpoint.model: {request.purpose: line}}
            self.payer.meter = meter.add(self.payer.meter, spent)
            bill |= {name: line[name] for name in ledger.AMOUNTS}
        else:
            bill |= ledger.NOT_BILLED

        def store(connection: sa.Connection) -> None:
            self.budgets.settle(connection, self.entry, bill)
            if has_learned:  # it replaces other processes' evidence, as all see the same provider
                row = {"endpoint": self.endpoint.address, "evidence": self.pricing.cache.evidence}
                put(connection, ledger.cache_evidence, row)

        if self.payer.unsettled is None:
            await asyncio.shield(self.db.run(store))
        else:
            self.payer.unsettled.append(store)

    def _learn_caching(self, usage: Usage) -> bool:
        """Learn how the provider caches. True if that has changed enough to be worth storing."""
        payer, request = self.payer, self.request
        if not request.tools:  # a side call, which repeats little and may be marked not to cache
            return False
        earlier = meter.add(payer.thread_before, payer.meter).get(self.endpoint.model, ())
        opening = bool(payer.thread) and request.purpose not in earlier
        thread, now = (payer.shop, payer.thread), time.time()
        return self.pricing.cache.see(thread, request.tools, request.messages, usage, now, opening)
