"""The bill of one attempt: it is checked against the budgets and entered in the ledger before it
is sent, and settled whatever becomes of it."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

import orjson
import sqlalchemy as sa

from frugal.cost import budget, ledger, meter, prices, requests
from frugal.cost.usage import Usage, service_tier_of
from frugal.models import learned
from frugal.models.endpoints import Endpoint
from frugal.models.errors import MAYBE_BILLED, OverBudget
from frugal.models.reply import Draft
from frugal.models.request import Request, output_cap
from frugal.settings import Settings
from frugal.storage.database import Database

UNSEEN_OUTPUT = 400  # tokens assumed of a reply that never arrived
# So long after its deadline, a call that is not settled is taken for lost. Its turn may run slow
# tools before it settles the call.
GRACE_SECONDS = 120


@dataclass
class Bill:
    settings: Settings
    db: Database
    endpoint: Endpoint
    request: Request
    entry: dict[str, Any] = field(init=False)  # its row in the ledger

    async def enter(self, deadline: float) -> None:
        """Raises OverBudget if the most that the call could cost does not fit."""
        self.entry, payer, pause = self._plan(deadline), self.request.payer, 0.02
        while blocked := await self._try_to_enter():
            if not blocked.may_clear or time.time() + pause >= deadline:
                await self.db.run(budget.refuse, self.settings, payer, blocked)
                cure = "and the next call could pass it. Raise that budget."
                raise OverBudget(f"Shop {payer.shop}: {blocked}, {cure}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)

    async def settle(self, outcome: str, draft: Draft | None, error: str | None = None) -> None:
        """`outcome` is "ok", "abandoned" or the kind of its fault. With no draft, it is free."""
        endpoint, request, payer = self.endpoint, self.request, self.request.payer
        final, has_learned = dict[str, Any](ledger.NOT_BILLED), False
        if draft and (draft.pieces or draft.was_accepted or outcome in MAYBE_BILLED):
            reply, was_cut = draft.merged(), draft.is_cut or not draft.pieces
            unseen = self.entry["output_tokens"] if was_cut else 0
            usage, estimated = meter.count(reply, request.messages, request.tools, unseen)
            has_learned = not estimated and learned.see(endpoint, request, usage, self.settings)
            tier = service_tier_of(reply) or request.service_tier
            line = meter.line_of(usage, self._price(usage, tier), estimated=estimated)
            payer.meter = meter.add(payer.meter, {endpoint.model: {request.purpose: line}})
            final = {name: line[name] for name in ledger.AMOUNTS}
        final |= {"outcome": outcome, "cause": error, "seconds": time.time() - self.entry["at"]}
        hour = ledger.hour_of(self.entry["at"], budget.budget_of(self.settings, payer.shop))

        def store(connection: sa.Connection) -> None:
            in_hour = ledger.settle(connection, self.entry, final, hour)
            budget.alert(connection, self.settings, payer, final["picodollars"], in_hour)
            if has_learned:
                learned.store(connection, endpoint)

        if payer.unsettled is None:
            await asyncio.shield(self.db.run(store))
        else:
            payer.unsettled.append(store)

    def _plan(self, deadline: float) -> dict[str, Any]:
        """The entry, with what the call is likely to cost, and the most that it could."""
        request, cap = self.request, output_cap(self.endpoint, self.request)
        # Chinese, English and JSON all take about four bytes a token, and more than two.
        size = len(orjson.dumps([request.messages, request.tools]))
        likely = Usage(size // 4, output_tokens=min(cap, UNSEEN_OUTPUT))
        most = Usage(size // 2, cache_write_tokens=size // 2, output_tokens=cap)
        # A cheaper service tier may be asked for and not granted.
        price = self._price(most, "priority" if request.service_tier == "priority" else "")
        return {
            "id": secrets.token_hex(6),
            **{name: getattr(request.payer, name) for name in ("shop", "thread", "turn", "tier")},
            "provider": self.endpoint.provider,
            "model": self.endpoint.model,
            "purpose": request.purpose,
            "outcome": "unfinished",
            "seconds": 0,
            **meter.line_of(likely, price, estimated=True),
            "held_picodollars": price.picodollars(most) if price else 0,
            "held_tokens": most.input_tokens + cap,
            "held_until": deadline + GRACE_SECONDS,
        }

    async def _try_to_enter(self) -> budget.Gauge | None:
        entry, request, payer = self.entry, self.request, self.request.payer
        limits, earlier = budget.budget_of(self.settings, payer.shop), list(payer.unsettled or ())

        def enter(connection: sa.Connection) -> budget.Gauge | None:
            budget.lock(connection, limits, payer.shop)
            for settle in earlier:  # first, so that the turn's own holds are not in its way
                settle(connection)
            most = ledger.Cost(entry["held_picodollars"], entry["held_tokens"])
            if blocked := budget.check(connection, limits, payer, most):
                return blocked
            entry["at"], sent = time.time(), {}
            if request.keep:
                sent = requests.columns_for(connection, entry, request.messages, request.tools)
            ledger.record(connection, entry | sent, ledger.hour_of(entry["at"], limits))
            return None

        entering = asyncio.ensure_future(self.db.run(enter))
        try:
            blocked = await asyncio.shield(entering)
        except asyncio.CancelledError:  # the transaction goes on, but nothing will be sent
            if not await entering:
                await self.settle("abandoned", None)
            raise
        # Only now, as a transaction may fail. Settling a call twice does no harm.
        if payer.unsettled:
            payer.unsettled[:] = [each for each in payer.unsettled if each not in earlier]
        return blocked

    def _price(self, usage: Usage, service_tier: str) -> prices.Tariff | None:
        endpoint, own, size = self.endpoint, self.settings.models, usage.input_tokens
        return prices.tariff(endpoint.model, own, endpoint.provider, size, service_tier)
