"""Where a fold may fall, and whether it is worth its price."""

from collections.abc import Sequence
from dataclasses import dataclass

from frugal.context import view
from frugal.context.marks import Marks
from frugal.context.view import Context, Entry, role, size
from frugal.messages import words_of
from frugal.rates import Rates
from frugal.settings.context import ContextSettings

LEAST_FOLD = 200  # tokens; a summary that is rewritten for less only wears out
RECENT_TURNS, JOB_TURNS = 3, 5
FIRST_JOB = 50  # messages, in which most conversations get theirs done
RECALL_ODDS = 0.5  # that folding a result with identifiers leads to a recall
RECALL_READS, RECALL_WRITES = 200, 25  # tokens


@dataclass(frozen=True)
class Cuts:
    """A cut is how many entries of the view a fold takes, so 0 is no fold."""

    settings: ContextSettings
    marks: Marks
    ranked: frozenset[str]

    def forced(self, context: Context, room: int) -> int:
        """For a full window. It spares the results in use, if a third of the room is then free."""
        entries, most = context["view"], (room - context["head_tokens"]) * 2 // 3
        wished = min(self._first_in_use(entries), len(entries) - self.settings.keep_messages)
        cut = _boundary(entries, wished)
        left = size(entries[cut:])
        while cut < len(entries) and (left > most or view.is_result(entries[cut])):
            left -= entries[cut]["tokens"]
            cut += 1
        return _boundary(entries, cut)

    def by_choice(
        self, context: Context, rates: Rates, summary: Rates | None, fixed: int, cached: int
    ) -> int:
        """By the settings' fixed triggers, or else to save money. `fixed` is the tokens of the
        tools and the system message, and `cached` those that the reader has in its cache."""
        entries, settings = context["view"], self.settings
        cut = _boundary(entries, len(entries) - settings.keep_messages)
        limit, every = settings.fold_at_tokens, settings.fold_every_messages
        if limit or every:
            # A fold must free a good part of the limit, or the next turn would need another.
            is_full = limit and size(entries) > limit and size(entries[:cut]) > limit // 2
            return cut if is_full or (every and cut >= every) else 0
        head, length = context["head_tokens"], settings.summary_tokens
        total = fixed + head + size(entries)
        # A fold leaves only the fixed part cached. On a cold cache, it therefore costs nothing.
        shared = fixed if cached or rates.warm > 0.5 else 0
        # Without a cache to lose, a fold can as well be made later. Folds then come often, so a
        # record must be spared for longer.
        horizon, record_turns = (20, RECENT_TURNS) if rates.discounts(total) else (4, JOB_TURNS)
        later_calls = min(context["taken"] / 6, horizon)  # a long thread is likely to go on

        def pays(folded: Sequence[Entry]) -> bool:
            words = size([each for each in folded if role(each) == "user"])
            notes = (head or length + settings.facts_tokens // 3) + words  # a guess
            notes = min(notes, length + settings.facts_tokens + settings.words_tokens)
            dropped = size(folded) + head - notes
            gain = rates.call_usd(total, cached or shared) - rates.call_usd(total - dropped, shared)
            gain += later_calls * rates.call_usd(total, total) * dropped / total
            gain -= summary.usd(size(folded) + 2 * length, 0, length) if summary else 0
            records = sum(each.get("new_ids", 0) > 1 and "rows" not in each for each in folded)
            recall = bool(records) * rates.call_usd(total + RECALL_READS, total, RECALL_WRITES)
            if context["taken"] < FIRST_JOB:  # it is likely under way, so its records weigh more
                recall = min(records, 3) * rates.call_usd(total, 0)
            return dropped >= LEAST_FOLD and gain > RECALL_ODDS * recall

        if not pays(entries[:cut]):
            return 0  # most calls end here, with no look at the text
        cut = _boundary(entries, min(cut, self._first_in_use(entries, record_turns)))
        return cut if pays(entries[:cut]) else 0

    def _first_in_use(self, entries: Sequence[Entry], record_turns: int = RECENT_TURNS) -> int:
        """The oldest result that the next replies are likely to draw on: one that brought new
        identifiers and is recent or lately quoted, unless a later search has replaced it."""
        first, turns, quoted, replaced = len(entries), 0, set[str](), set[str]()
        for at, each in reversed(list(enumerate(entries))):
            turns += role(each) == "user"
            recent = turns < RECENT_TURNS
            if recent and role(each) != "tool":
                quoted.update(self.marks.long_identifiers(words_of(each["message"])))
            # A result that has not been shrunk has no count of its identifiers yet.
            elif "tool" in each and each.get("new_ids", 2) > 1 and each["tool"] not in replaced:
                replaced |= self.ranked & {each["tool"]}
                recent |= turns < record_turns and each["tool"] not in self.ranked
                if recent or any(value in view.entry_text(each) for value in quoted):
                    first = at
        return first


def _boundary(entries: Sequence[Entry], at: int) -> int:
    """The nearest place, at or before `at`, that parts no call from its results and leaves the
    last answer, the question and this turn in view."""
    at = max(min(at, view.latest_question(entries) - 1), 0)
    while at and view.is_result(entries[at]):
        at -= 1
    return at
