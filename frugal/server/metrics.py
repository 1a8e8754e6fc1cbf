"""Prometheus counters for this process, taken from each run as it ends."""

from prometheus_client import CollectorRegistry, Counter

from frugal.cost.meter import PICO
from frugal.turn.run import Run

registry = CollectorRegistry()


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"frugal_{name}", meaning, labels, registry=registry)


SPEND = _counter("spend_usd", "Spent on models of known price.", "shop", "model", "purpose")
TOKENS = _counter("tokens", "Input includes cached.", "shop", "model", "kind")
TURNS = _counter("turns", "The tier `cache` is a hit in the answer cache.", "shop", "tier")
ERRORS = _counter("errors", "Turns that got no proper answer.", "shop", "kind")
REFUSALS = _counter("refusals", "Requests that the gate turned away.", "status")


def count(run: Run, error: BaseException | None) -> None:
    shop = run.session.who.shop
    for model, purposes in run.session.payer.meter.items():
        for purpose, line in purposes.items():
            SPEND.labels(shop, model, purpose).inc(line["picodollars"] / PICO)
            for kind in "input", "cached", "output":
                TOKENS.labels(shop, model, kind).inc(line[f"{kind}_tokens"])
    if report := run.report:
        TURNS.labels(shop, report["tier"]).inc()
        if report["error"]:
            ERRORS.labels(shop, report["reason"] if report["tier"] == "none" else "stuck").inc()
    if isinstance(error, Exception):  # a Stop is no error
        ERRORS.labels(shop, type(error).__name__).inc()


Run.watchers.append(count)
