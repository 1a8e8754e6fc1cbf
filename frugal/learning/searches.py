"""A search of the FAQ for the customer's message, which is priced like any other read ahead."""

from collections.abc import Sequence
from typing import Any

from frugal.context import tables, tokens
from frugal.learning import reads
from frugal.learning.guesses import Argument, Call, Guess, Rule
from frugal.learning.tallies import Counts, Tallies
from frugal.messages import Message, calls_in, to_json

TOOL = "search_faq"
RULE = Rule(TOOL, (Argument("query", "customer: message"),))
LONGEST_QUERY_SHOWN = 100  # the model has the whole message already


class Search:
    """`relevance` is the best row's, from 0 to 1. `is_listed` says that the rows' questions are in
    the prompt."""

    def __init__(self, message: str, relevance: float, is_listed: bool) -> None:
        band = round(relevance * 5) / 5
        situation = f"{'listed' if is_listed else 'unlisted'}, relevance {band}"
        self.guess = Guess(Call.of(TOOL, {"query": message[:LONGEST_QUERY_SHOWN]}), RULE, situation)
        # What is assumed until the model has been watched. It must search for what it cannot see.
        self.assumed = Counts(seen=5, now=5 * band) if is_listed else Counts(seen=30, now=30)

    def priced(
        self, learned: Tallies, messages: Sequence[Message], call: reads.NextCall, rows: Any
    ) -> reads.Read | None:
        counts = learned[self.guess.key]
        counts = Counts({name: counts[name] + self.assumed[name] for name in counts | self.assumed})
        size = tokens.count(tables.shrink(to_json(rows)))
        return reads.priced(learned, messages, call, self.guess, counts, size)

    def observe(self, new: Tallies, turn: Sequence[Message]) -> None:
        """Count whether the model searched by itself, in whatever words, when code had not."""
        has_searched = any(call.tool == TOOL for call in calls_in(*turn))
        new.add(self.guess.key, seen=1, now=has_searched)
