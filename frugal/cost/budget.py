"""Budgets. A call is made only if the most that it could cost still fits."""

import logging
import time
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal import notifications
from frugal.cost import ledger
from frugal.cost.ledger import Cost
from frugal.cost.meter import PICO, Payer, total
from frugal.errors import FrugalError
from frugal.settings import Settings
from frugal.settings.models import Budget
from frugal.storage.database import add_once, declare, text_key, texts
from frugal.storage.transcript import same_thread, threads

log = logging.getLogger(__name__)

SHARED = "day", "month"  # the scopes that all of a shop's threads share
LASTING = "thread", *SHARED
UNITS = {"usd": PICO, "tokens": 1}  # each with its size in a `Cost`
_LOCK = sa.text("SELECT pg_advisory_xact_lock(4, hashtext(:shop))")

# Each alert is raised once, however many processes notice its cause.
alerts = declare("frugal_alerts", *text_key("shop", "topic"))
# The turns that were refused, so that staff can see how many customers a limit turns away.
refusals = declare(
    "frugal_refusals",
    *text_key("shop", "day", "turn"),
    *texts("thread", "setting"),  # the setting is a name such as day_usd
    sa.Column("size", sa.Double, nullable=False),  # of that limit, at the time
    sa.Index("frugal_refusals_by_thread", "shop", "thread"),
    info={"keeps_totals": True},
)


class Refused(NamedTuple):
    turns: int = 0
    customers: int = 0
    highest_limit: float = -1  # under which any was refused


class Gauge(NamedTuple):
    """One limit and what is used of it, both in tokens or both in picodollars."""

    scope: str
    unit: str
    limit: int
    used: int = 0
    may_clear: bool = False  # only calls in flight are in the way, and they cost less than is held

    def fits(self, *costs: Cost) -> bool:
        return self.used + sum(cost.in_unit(self.unit) for cost in costs) <= self.limit

    def __str__(self) -> str:
        used, limit = self.used / UNITS[self.unit], self.limit / UNITS[self.unit]
        return f"{used:,.10g} of budget.{self.scope}_{self.unit} = {limit:,.10g} is used"


class Budgets:
    """A shop's limits, as they bear on one payer. Nothing is read for a scope that has none."""

    def __init__(self, settings: Settings, payer: Payer) -> None:
        self.settings, self.payer, self.shop = settings, payer, payer.shop
        self.budget = budget_of(settings, payer.shop)

    def is_near(self, connection: sa.Connection) -> bool:
        return bool(self._near(connection, LASTING))

    def obstacle(
        self, connection: sa.Connection, most: Cost, earlier: Iterable[Callable[[Any], None]]
    ) -> Gauge | None:
        """What stands in the way of a call that could cost `most`, once the payer's `earlier` calls
        are settled. If nothing does, enter the call in this transaction, which locks the shop."""
        # The lock comes before any settling, so that all transactions lock in the same order.
        if is_shared := bool(limits(self.budget, SHARED)):
            if connection.dialect.name == "postgresql":
                connection.execute(_LOCK, {"shop": self.shop})
            ledger.settle_lost(connection, self.shop, self.budget)  # a write, which locks SQLite
        for settle in earlier:
            settle(connection)
        # Holds are read before spend: a call that settles in between counts twice, and not never.
        held = ledger.unsettled(connection, self.shop, most=True) if is_shared else Cost()
        gauges = self._gauges(connection, ("turn", *LASTING))
        if full := [each for each in gauges if not each.fits(most)]:
            return full[0]
        crowded = [each for each in gauges if each.scope in SHARED and not each.fits(most, held)]
        return crowded[0]._replace(may_clear=True) if crowded else None

    def refuse(self, connection: sa.Connection, gauge: Gauge) -> None:
        row = {"shop": self.shop, "thread": self.payer.thread, "turn": self.payer.turn}
        row |= {"day": _period(self.budget, "day"), "setting": f"{gauge.scope}_{gauge.unit}"}
        add_once(connection, refusals, {**row, "size": gauge.limit})
        if gauge.scope in SHARED and not gauge.may_clear:
            self._alert(connection, "limit", gauge, f"{gauge}, so model calls are being refused")

    def settle(
        self, connection: sa.Connection, entry: dict[str, Any], bill: dict[str, Any]
    ) -> None:
        """Replace a call's estimate by its bill, and raise any alert that this calls for."""
        in_hour = ledger.settle(connection, entry, bill, self.budget)
        # Only as the hour passes a whole dollar, so that cents raise no alarm.
        if in_hour and in_hour // PICO > (in_hour - bill["picodollars"]) // PICO:
            hours = [ledger.hour_of(time.time() - ago * 3600, self.budget) for ago in range(25)]
            usual = max(ledger.spent(connection, self.shop, hour).picodollars for hour in hours[1:])
            if in_hour > usual * self.budget.spike:
                was = f"${usual / PICO:.2f} in the dearest of the 24 before"
                text = f"${in_hour / PICO:.2f} spent this hour, against {was}"
                self._alert(connection, "spike", hours[0], text)
        for gauge in self._near(connection, SHARED):
            text = f"{gauge}, so ordinary turns go to the cheap tier"
            self._alert(connection, "near", gauge, text)

    def _alert(self, connection: sa.Connection, kind: str, about: Gauge | str, text: str) -> None:
        if isinstance(about, Gauge):  # a new period, or a new limit, is a new topic
            about = f"{about.scope}_{about.unit} {_period(self.budget, about.scope)} {about.limit}"
        if add_once(connection, alerts, {"shop": self.shop, "topic": f"{kind} {about}"}):
            log.warning(text := f"Shop {self.shop}: {text}.")
            notifications.queue(connection, self.settings, self.shop, kind, text)

    def _near(self, connection: sa.Connection, scopes: Iterable[str]) -> list[Gauge]:
        gauges = self._gauges(connection, scopes)
        return [each for each in gauges if each.used >= each.limit * self.budget.near]

    def _gauges(self, connection: sa.Connection, scopes: Iterable[str]) -> list[Gauge]:
        gauges = limits(self.budget, scopes)
        spent = {scope: self._spent(connection, scope) for scope in {g.scope for g in gauges}}
        return [each._replace(used=spent[each.scope].in_unit(each.unit)) for each in gauges]

    def _spent(self, connection: sa.Connection, scope: str) -> Cost:
        if scope in SHARED:
            return ledger.spent(connection, self.shop, _period(self.budget, scope))
        if scope == "thread" and self.payer.thread:
            # Unlike the thread's meter, the ledger has the calls of dead runs and of left branches.
            return ledger.spent_in_thread(connection, self.shop, self.payer.thread)
        meter = self.payer.meter
        tokens = total("input_tokens", meter) + total("output_tokens", meter)
        return Cost(total("picodollars", meter), tokens)


def budget_of(settings: Settings, shop: str) -> Budget:
    return settings.shop(shop).budget or settings.budget


def limits(budget: Budget, scopes: Iterable[str]) -> list[Gauge]:
    """Those that are set, with nothing used of them."""
    return [
        Gauge(scope, unit, int(limit * UNITS[unit]))
        for scope, unit in product(scopes, UNITS)
        if (limit := getattr(budget, f"{scope}_{unit}")) is not None
    ]


def require_price(settings: Settings, model: str, has_price: Callable[[], object]) -> None:
    """A limit in dollars alone would silently not hold for a model of unknown price."""
    for shop, scope in product(("", *settings.shops), LASTING):
        units = [each.unit for each in limits(budget_of(settings, shop), [scope])]
        if units == ["usd"] and not has_price():
            raise FrugalError(
                f"budget.{scope}_usd cannot hold, as the price of {model} is unknown. "
                f'Add [models.prices."{model}"], or set budget.{scope}_tokens too.'
            )


def standing(connection: sa.Connection, settings: Settings, shop: str) -> list[dict[str, Any]]:
    """A shop's spend today and this month, each with its limit or None, and whom that refused."""
    budget, rows = budget_of(settings, shop), []
    ledger.settle_lost(connection, shop, budget)
    unsettled = ledger.unsettled(connection, shop)
    for scope, unit in product(SHARED, UNITS):
        period, setting = _period(budget, scope), f"{scope}_{unit}"
        used = ledger.spent(connection, shop, period).in_unit(unit) + unsettled.in_unit(unit)
        turns, customers, highest = refused(connection, shop, period).get(setting, Refused())
        limit = getattr(budget, setting)
        # Refusals start a little short of a limit, and end when it is raised.
        is_refusing = limit is not None and max(used, highest) >= limit * UNITS[unit]
        shown = {"used": used / UNITS[unit], "limit": None if limit is None else float(limit)}
        whom = {"refusing": is_refusing, "refused": turns, "customers_refused": customers}
        rows.append({"period": scope, "unit": unit, **shown, **whom})
    return rows


def refused(connection: sa.Connection, shop: str, period: str) -> dict[str, Refused]:
    """By setting, in a day or month. A visitor with no name counts once for each thread."""
    own, count = refusals.c, sa.func.count
    customers = count(sa.func.coalesce(threads.c.customer, own.thread).distinct())
    query = sa.select(own.setting, count(), customers, sa.func.max(own.size))
    query = query.outerjoin(threads, same_thread(refusals)).group_by(own.setting)
    in_period = own.shop == shop, own.day.between(period[:10], f"{period}-31"[:10])
    return {name: Refused(*rest) for name, *rest in connection.execute(query.where(*in_period))}


def _period(budget: Budget, scope: str) -> str:
    """Today or this month, as the ledger names it."""
    return ledger.hour_of(time.time(), budget)[: 10 if scope == "day" else 7]
