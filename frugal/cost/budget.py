"""Budgets. A call is made only if the most that it could cost still fits."""

import time
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal.cost import alerts, ledger, refusals
from frugal.cost.ledger import Cost
from frugal.cost.meter import PICO, Payer, total
from frugal.cost.prices import tariff
from frugal.errors import FrugalError
from frugal.settings import Settings
from frugal.settings.models import Budget

SHARED = "day", "month"  # the scopes that all of a shop's threads share
LASTING = "thread", *SHARED
_LOCK = sa.text("SELECT pg_advisory_xact_lock(4, hashtext(:shop))")


class Gauge(NamedTuple):
    """One limit and what is used of it, both in tokens or both in picodollars."""

    setting: str  # such as day_usd
    period: str
    used: int
    limit: int
    may_clear: bool = False  # only calls in flight are in the way, and they cost less than is held

    @property
    def is_shared(self) -> bool:
        return self.setting.startswith(SHARED)

    def fits(self, *costs: Cost) -> bool:
        return self.used + sum(_part(cost, self.setting) for cost in costs) <= self.limit

    @property
    def topic(self) -> str:
        return f"{self.setting} {self.period} {self.limit}"

    def __str__(self) -> str:
        scale = _part(Cost(PICO, 1), self.setting)
        used, limit = self.used / scale, self.limit / scale
        return f"{used:,.10g} of budget.{self.setting} = {limit:,.10g} is used"


def budget_of(settings: Settings, shop: str) -> Budget:
    return settings.shop(shop).budget or settings.budget


def require_prices(settings: Settings, models: Iterable[tuple[str, str]]) -> None:
    """A limit in dollars would silently not hold for a (provider, model) of unknown price."""
    budgets = [budget_of(settings, shop) for shop in ("", *settings.shops)]
    for budget, scope, (provider, model) in product(budgets, LASTING, models):
        in_dollars_only = list(_limits(budget, scope)) == [f"{scope}_usd"]
        if in_dollars_only and not tariff(model, settings.models, provider):
            raise FrugalError(
                f"budget.{scope}_usd cannot hold, as the price of {model} is unknown. "
                f'Add [models.prices."{model}"], or set budget.{scope}_tokens too.'
            )


def standing(connection: sa.Connection, settings: Settings, shop: str) -> list[dict[str, Any]]:
    """A shop's spend today and this month, each with its limit or None, and whom that refused."""
    budget, rows = budget_of(settings, shop), []
    ledger.settle_lost(connection, shop, budget)
    unsettled = ledger.unsettled(connection, shop)
    for scope in SHARED:
        period = _period(budget, scope)
        spent, limits = ledger.spent(connection, shop, period), _limits(budget, scope)
        refused_by = refusals.by_setting(connection, shop, period)
        for unit, used in zip(("usd", "tokens"), map(int.__add__, spent, unsettled), strict=True):
            limit = limits.get(f"{scope}_{unit}")
            refused = refused_by.get(f"{scope}_{unit}", refusals.Refused())
            row = {"period": scope, "unit": unit, "used": used, "limit": limit}
            if unit == "usd":
                row |= {"used": used / PICO, "limit": None if limit is None else limit / PICO}
            # Refusals start a little short of a limit, and end when it is raised.
            row["refusing"] = limit is not None and max(used, refused.highest_limit) >= limit
            rows.append(row | {"refused": refused.turns, "customers_refused": refused.customers})
    return rows


def has_limits(budget: Budget, scopes: Iterable[str] = LASTING) -> bool:
    return any(_limits(budget, scope) for scope in scopes)


def is_near(connection: sa.Connection, budget: Budget, payer: Payer) -> bool:
    gauges = _gauges(connection, budget, payer, LASTING)
    return any(gauge.used >= gauge.limit * budget.near for gauge in gauges)


def lock(connection: sa.Connection, budget: Budget, shop: str) -> None:
    """Hold a shop's limits still until the transaction ends. Call it before anything is settled,
    so that every transaction takes its locks in the same order."""
    if has_limits(budget, SHARED):
        if connection.dialect.name == "postgresql":
            connection.execute(_LOCK, {"shop": shop})
        ledger.settle_lost(connection, shop, budget)  # a write, so it takes SQLite's lock


def check(connection: sa.Connection, budget: Budget, payer: Payer, most: Cost) -> Gauge | None:
    """What stands in the way of a call that could cost `most`. If nothing does, enter the call in
    the ledger in this same transaction, which holds the shop's `lock`."""
    # Holds are read before spend: a call that settles in between counts twice, never not at all.
    is_shared = has_limits(budget, SHARED)
    held = ledger.unsettled(connection, payer.shop, most=True) if is_shared else Cost()
    gauges = _gauges(connection, budget, payer, ("turn", *LASTING))
    if full := [each for each in gauges if not each.fits(most)]:
        return full[0]
    crowded = [each for each in gauges if each.is_shared and not each.fits(most, held)]
    return crowded[0]._replace(may_clear=True) if crowded else None


def refuse(connection: sa.Connection, settings: Settings, payer: Payer, gauge: Gauge) -> None:
    day = _period(budget_of(settings, payer.shop), "day")
    refusals.record(connection, payer, day, gauge.setting, gauge.limit)
    if gauge.is_shared and not gauge.may_clear:
        text = f"{gauge}, so model calls are being refused"
        alerts.raise_once(connection, settings, payer.shop, "limit", gauge.topic, text)


def alert(
    connection: sa.Connection, settings: Settings, payer: Payer, added: int, in_hour: int
) -> None:
    """After a call is settled, which `added` picodollars to the hour's total."""
    shop, budget = payer.shop, budget_of(settings, payer.shop)
    # Only as the hour passes a whole dollar, so that cents raise no alarm.
    if in_hour and in_hour // PICO > (in_hour - added) // PICO:
        hours = [ledger.hour_of(time.time() - ago * 3600, budget) for ago in range(25)]
        usual = max(ledger.spent(connection, shop, hour).picodollars for hour in hours[1:])
        if in_hour > usual * budget.spike:
            was = f"${usual / PICO:.2f} in the dearest of the 24 before"
            text = f"${in_hour / PICO:.2f} spent this hour, against {was}"
            alerts.raise_once(connection, settings, shop, "spike", hours[0], text)
    for gauge in _gauges(connection, budget, payer, SHARED):
        if gauge.used >= gauge.limit * budget.near:
            text = f"{gauge}, so ordinary turns go to the cheap tier"
            alerts.raise_once(connection, settings, shop, "near", gauge.topic, text)


def _period(budget: Budget, scope: str) -> str:
    """Today or this month, as the ledger names it."""
    return ledger.hour_of(time.time(), budget)[: 10 if scope == "day" else 7]


def _limits(budget: Budget, scope: str) -> dict[str, int]:
    """Those that are set, by name, in picodollars or tokens."""
    scales = {f"{scope}_usd": PICO, f"{scope}_tokens": 1}
    given = {name: getattr(budget, name) for name in scales}
    return {name: int(limit * scales[name]) for name, limit in given.items() if limit is not None}


def _gauges(
    connection: sa.Connection, budget: Budget, payer: Payer, scopes: Iterable[str]
) -> list[Gauge]:
    """Nothing is read for a scope that has no limit."""
    gauges = []
    for scope in scopes:
        if not (limits := _limits(budget, scope)):
            continue
        meters = (payer.meter,) if scope == "turn" else (payer.meter, payer.thread_before)
        tokens = total("input_tokens", *meters) + total("output_tokens", *meters)
        period, used = scope, Cost(total("picodollars", *meters), tokens)
        if scope in SHARED:
            period = _period(budget, scope)
            used = ledger.spent(connection, payer.shop, period)
        elif scope == "thread" and payer.thread:
            # The ledger also has the calls of runs that died, and of branches that a fork left.
            entered = ledger.spent_in_thread(connection, payer.shop, payer.thread)
            used = Cost(*map(max, used, entered))
        gauges += [Gauge(name, period, _part(used, name), limit) for name, limit in limits.items()]
    return gauges


def _part(cost: Cost, setting: str) -> int:
    return cost.tokens if setting.endswith("tokens") else cost.picodollars
