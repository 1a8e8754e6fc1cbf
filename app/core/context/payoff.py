"""Where a fold may fall, and whether it is worth its price."""

from collections.abc import Sequence

from app.core.context.view import Entry, question, role
from app.core.rates import Rates

TYPICAL = Rates(1.0, 0.25, 4.0)  # for a model of unknown price; only the ratios matter
MIN_CACHED_PREFIX = 1024  # providers cache nothing shorter
LEAST_FOLD = 200  # tokens; a summary that is rewritten for less only wears out
WORKING_TURNS = 5


def boundary(view: Sequence[Entry], at: int) -> int:
    """The nearest place, at or before `at`, that parts no call from its results and leaves the
    last answer, the question and this turn in view."""
    at = max(min(at, question(view) - 1), 0)
    while at and view[at]["message"]["role"] == "tool":
        at -= 1
    return at


def first_in_use(view: Sequence[Entry], ranked: frozenset[str]) -> int:
    """The oldest result that the next replies are likely to draw on: a recent one that brought
    new identifiers, unless a later search has replaced it."""
    first, turns, searched = len(view), 0, set()
    for at in reversed(range(len(view))):
        each = view[at]
        turns += role(each) == "user"
        if turns > WORKING_TURNS:
            break
        if each.get("leads", 0) > 1 and each["tool"] not in searched:
            first = at
            searched |= ranked & {each["tool"]}
    return first


def pays(
    *, dropped: int, resent: int, calls: int, cold: bool, rates: Rates, summary_usd: float
) -> bool:
    """Whether `dropped` fewer tokens in each later request repay the summary and the lost cache.

    The view grows steadily, so over the `calls` since the last fold the dropped tokens were
    carried for half of them. Folding once that rent equals the price of a fold gives the lowest
    cost a call, with no guess at how long the conversation will last.
    """
    saving = rates.usd(0, dropped * max(calls / 2, 1), 0)
    if cold:  # the next request is billed afresh either way
        return saving + rates.usd(dropped, 0, 0) > summary_usd
    return saving > summary_usd + rates.usd(resent, -resent, 0)
