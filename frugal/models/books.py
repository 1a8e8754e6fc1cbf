"""The bookkeeping of one attempt: it is checked against the budgets and entered in the ledger
before it is sent, and settled whatever becomes of it."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from frugal.cost import alerts, budget, ledger, meter, prices, requests
from frugal.cost.caching import Sightings
from frugal.cost.errors import OverBudget
from frugal.cost.ledger import Cost
from frugal.cost.meter import Payer
from frugal.cost.usage import Usage
from frugal.messages import to_json
from frugal.models.endpoints import Endpoint
from frugal.models.learned import LearnedCaches
from frugal.models.request import Request, output_cap
from frugal.settings import Settings
from frugal.storage.database import Database

UNSEEN_OUTPUT = 400  # tokens assumed of a reply that never arrived
GRACE_SECONDS = 10  # after its deadline, a call that is not settled is taken for lost


@dataclass
class Attempt:
    endpoint: Endpoint
    request: Request
    payer: Payer
    estimate: Usage
    entry: dict[str, Any]  # its row in the ledger
    outcome: str = "abandoned"  # or "ok", or the kind of its fault
    error: str | None = None
    usage: Usage | None = None  # None if it was not billed
    estimated: bool = True
    service_tier: str = ""


class Books:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings, self.db = settings, db
        self.caches = LearnedCaches(settings.context, db)

    async def begin(
        self, endpoint: Endpoint, request: Request, payer: Payer, deadline: float
    ) -> Attempt:
        """Raises OverBudget if the most that the call could cost does not fit."""
        attempt, pause = self._plan(endpoint, request, payer, deadline), 0.02
        while blocked := await self._try_to_enter(attempt):
            if not blocked.may_clear or time.time() + pause >= deadline:
                limits = budget.budget_of(self.settings, payer.shop)
                await self.db.run(budget.refuse, limits, payer, blocked.gauge)
                cure = "and the next call could pass it. Raise that budget."
                raise OverBudget(f"Shop {payer.shop}: {blocked.gauge}, {cure}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)
        return attempt

    async def end(self, attempt: Attempt) -> None:
        endpoint, request, payer = attempt.endpoint, attempt.request, attempt.payer
        entry, limits = attempt.entry, budget.budget_of(self.settings, payer.shop)
        bill: dict[str, Any] | None = None
        sightings = Sightings()
        if usage := attempt.usage:
            if not attempt.estimated:
                sightings = self.caches.see(endpoint, request, payer, usage)
            price = self._price(endpoint, usage, attempt.service_tier)
            line = meter.line_of(usage, price, estimated=attempt.estimated)
            payer.meter = meter.add(payer.meter, {endpoint.model: {request.purpose: line}})
            bill = {**line, "outcome": attempt.outcome, "seconds": time.time() - entry["at"]}

        def settle(connection: sa.Connection) -> None:
            ledger.settle(connection, entry, bill, ledger.hour_of(entry["at"], limits))
            requests.end(connection, entry, attempt.outcome, attempt.error)
            self.caches.learn(connection, endpoint, sightings)
            spent = bill["picodollars"] if bill else 0
            for alert in budget.alerts_due(connection, limits, payer.shop, entry["at"], spent):
                alerts.send(connection, self.settings, payer.shop, *alert)

        await asyncio.shield(self.db.run(settle))

    def _plan(self, endpoint: Endpoint, request: Request, payer: Payer, deadline: float) -> Attempt:
        """With what the call is likely to cost, and the most that it could."""
        cap, tier = output_cap(endpoint, request), request.options.get("service_tier", "")
        asked = [*request.messages, *({"role": "user", "content": t} for t in request.texts)]
        likely = Usage(meter.estimate_input(asked, request.tools), 0, 0, min(cap, UNSEEN_OUTPUT))
        # Chinese, English and JSON all take more than two bytes a token.
        size = len(to_json([asked, request.tools]).encode()) // 2
        most = Usage(size, cache_write_tokens=size, output_tokens=cap)
        # A cheaper service tier may be asked for and not granted.
        dearest = self._price(endpoint, most, tier if tier == "priority" else "")
        entry = {
            "id": secrets.token_hex(6),
            **{name: getattr(payer, name) for name in ("shop", "thread", "turn", "tier")},
            "provider": endpoint.provider,
            "model": endpoint.model,
            "purpose": request.purpose,
            "outcome": "unfinished",
            "seconds": 0,
            **meter.line_of(likely, self._price(endpoint, likely, tier), estimated=True),
            "held_picodollars": dearest.picodollars(most) if dearest else 0,
            "held_tokens": size + cap,
            "held_until": deadline + GRACE_SECONDS,
        }
        return Attempt(endpoint, request, payer, likely, entry, service_tier=tier)

    async def _try_to_enter(self, attempt: Attempt) -> budget.Blocked | None:
        entry, request = attempt.entry, attempt.request
        limits = budget.budget_of(self.settings, attempt.payer.shop)

        def enter(connection: sa.Connection) -> budget.Blocked | None:
            most = Cost(entry["held_picodollars"], entry["held_tokens"])
            if blocked := budget.check(connection, limits, attempt.payer, most):
                if blocked.alert:
                    alerts.send(connection, self.settings, entry["shop"], "limit", blocked.alert)
                return blocked
            entry["at"], kept = time.time(), request.messages if request.keep else ()
            ledger.record(connection, entry, ledger.hour_of(entry["at"], limits))
            requests.record(connection, entry, kept, request.tools)
            return None

        entering = asyncio.ensure_future(self.db.run(enter))
        try:
            return await asyncio.shield(entering)
        except asyncio.CancelledError:  # the transaction goes on, but nothing will be sent
            if not await entering:
                await self.end(attempt)
            raise

    def _price(self, endpoint: Endpoint, usage: Usage, service_tier: str) -> prices.Tariff | None:
        own, size = self.settings.models, usage.input_tokens
        return prices.tariff(endpoint.model, own, endpoint.provider, size, service_tier)
