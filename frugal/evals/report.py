"""Outcomes as rows: one for each case, and one for each setting."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import Any

from frugal.cost.control import share_interval
from frugal.evals.play import Outcome
from frugal.evals.suite import NO_SAVINGS, OWN, ROUTING_ALONE, Results


def case_row(runs: Sequence[Outcome], repeat: int) -> dict[str, Any]:
    """`usd` and `seconds` are the means of its runs. A case that was cut short has not passed."""
    passes = sum(not run.failures for run in runs)
    failures = [line for run in runs for line in run.failures]
    return {
        "passed": passes == repeat,
        "passes": passes,
        "runs": len(runs),
        "usd": fmean([run.usd for run in runs] or [0]),
        "seconds": round(fmean([run.seconds for run in runs] or [0]), 3),
        "failures": [*dict.fromkeys(failures), *["stopped early"] * (len(runs) < repeat)],
        "notes": [*dict.fromkeys(line for run in runs for line in run.notes)],
    }


def summary(results: Results) -> Iterator[str]:
    usd = {}
    for setting in next(iter(results.values())):
        if runs := [run for by_setting in results.values() for run in by_setting[setting]]:
            passes, usd[setting] = sum(not r.failures for r in runs), fmean(r.usd for r in runs)
            low, high = share_interval(passes, len(runs))
            yield (
                f"{setting}: {passes} of {len(runs)} runs passed, {passes / len(runs):.0%} "
                f"(95% interval {low:.0%} to {high:.0%}); ${usd[setting]:.6f} a run, "
                f"median {median(run.seconds for run in runs):.2f} s."
            )
    if ROUTING_ALONE in usd:
        routing, others = usd[NO_SAVINGS] - usd[ROUTING_ALONE], usd[ROUTING_ALONE] - usd[OWN]
        yield f"Saved in a run: ${routing:.6f} by routing, and ${others:.6f} by all other layers."
