"""Where a fold may fall, and whether it is worth its price."""

from collections.abc import Sequence
from typing import NamedTuple

from frugal.context.marks import Marks
from frugal.context.view import (
    Context,
    Entry,
    entry_text,
    is_result,
    latest_question,
    role,
    size,
    words_of,
)
from frugal.rates import Rates
from frugal.settings.context import ContextSettings

LEAST_FOLD = 200  # tokens; a summary that is rewritten for less only wears out
RECENT_TURNS = 3
RECALL_ODDS = 0.5  # that folding a result with identifiers leads to a recall
RECALL_READS, RECALL_WRITES = 200, 25  # tokens


class Prices(NamedTuple):
    agent: Rates
    summary: Rates | None  # None when no model writes the summary
    fixed: int  # tokens of the tools and the system message
    cached: int  # tokens of its last request that the agent's model still has cached


def boundary(view: Sequence[Entry], at: int) -> int:
    """The nearest place, at or before `at`, that parts no call from its results and leaves the
    last answer, the question and this turn in view."""
    at = max(min(at, latest_question(view) - 1), 0)
    while at and is_result(view[at]):
        at -= 1
    return at


def first_in_use(view: Sequence[Entry], marks: Marks, ranked: frozenset[str]) -> int:
    """The oldest result that the next replies are likely to draw on: one that brought new
    identifiers and is recent or lately quoted, unless a later search has replaced it."""
    first, turns = len(view), 0
    quoted: set[str] = set()
    replaced: set[str] = set()
    for at, each in reversed(list(enumerate(view))):
        turns += role(each) == "user"
        recent = turns < RECENT_TURNS
        if role(each) != "tool":
            if recent:
                quoted.update(marks.long_identifiers(words_of(each["message"])))
        # A result that has not been shrunk has no count of its identifiers yet.
        elif ("new_ids" not in each or each["new_ids"] > 1) and each["tool"] not in replaced:
            replaced |= ranked & {each["tool"]}
            if recent or any(value in entry_text(each) for value in quoted):
                first = at
    return first


def forced_cut(view: Sequence[Entry], room: int, keep: int, in_use: int) -> int:
    """For a full window. It cuts far enough that the next fold is a good while off."""

    def leaving(most: int) -> int:
        """The first cut that leaves no more than `most` tokens in view."""
        at, left = 0, size(view)
        while at < len(view) and (left > most or is_result(view[at])):
            left -= view[at]["tokens"]
            at += 1
        return at

    wished = min(max(in_use, leaving(room // 3)), len(view) - keep)
    return boundary(view, max(wished, leaving(room * 2 // 3)))


def triggered_cut(view: Sequence[Entry], settings: ContextSettings) -> int:
    """Where to fold under `fold_at_tokens` or `fold_every_messages`, or 0."""
    cut = boundary(view, len(view) - settings.keep_messages)
    limit, every = settings.fold_at_tokens, settings.fold_every_messages
    # A fold must free a good part of the limit, or the next turn would need another.
    full = limit and size(view) > limit and size(view[:cut]) > limit // 2
    return cut if full or (every and cut >= every) else 0


def paying_cut(
    context: Context,
    prices: Prices,
    settings: ContextSettings,
    marks: Marks,
    ranked: frozenset[str],
) -> int:
    """Where to fold to save money, or 0."""
    view = context["view"]

    def paying(at: int) -> int:
        cut = boundary(view, at)
        return cut if _gain(context, cut, prices, settings) > 0 else 0

    # Most calls end at the first test, which needs no look at the text.
    cut = paying(len(view) - settings.keep_messages)
    return cut and paying(min(cut, first_in_use(view, marks, ranked)))


def _gain(context: Context, cut: int, prices: Prices, settings: ContextSettings) -> float:
    """Dollars that a fold is expected to save, less its price.

    The old tokens would be sent in about as many more calls as there have been since the last
    fold. A young thread may well end soon, so it is credited with fewer.
    """
    view, summary_size, rates = context["view"], settings.summary_tokens, prices.agent
    folded = view[:cut]
    # A guess at the size of the notes after the fold.
    head = context["head_tokens"] or summary_size + settings.facts_tokens // 3
    head += size([each for each in folded if role(each) == "user"])
    head = min(head, summary_size + settings.facts_tokens + settings.words_tokens)
    dropped = size(folded) + context["head_tokens"] - head
    if dropped < LEAST_FOLD:
        return 0
    total = prices.fixed + context["head_tokens"] + size(view)
    # A fold leaves only the fixed part cached. On a cold cache, it therefore costs nothing.
    shared = prices.fixed if prices.cached or rates.warm > 0.5 else 0
    saving = rates.call_usd(total, prices.cached or shared) - rates.call_usd(
        total - dropped, shared
    )
    later_calls = max(min(context["calls"], context["taken"] / 6) - 1, 0)
    saving += later_calls * rates.call_usd(total, total) * dropped / total
    if prices.summary:
        saving -= prices.summary.usd(size(folded) + 2 * summary_size, 0, summary_size)
    records = sum(each.get("new_ids", 0) > 1 and "rows" not in each for each in folded)
    if context["folds"]:
        saving -= (
            RECALL_ODDS * bool(records) * rates.call_usd(total + RECALL_READS, total, RECALL_WRITES)
        )
    else:  # the first job is likely still under way, so losing its records must be worth far more
        saving -= RECALL_ODDS * min(records, 3) * rates.call_usd(total, 0)
    return saving
