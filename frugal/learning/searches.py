"""A search of the FAQ for the customer's message, which is priced like any other read ahead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from frugal.context import tables, tokens
from frugal.learning import reads
from frugal.learning.guesses import Argument, Call, Guess, Rule, calls_in
from frugal.learning.tallies import Counts, Tallies
from frugal.messages import Message, to_json

TOOL = "search_faq"
RULE = Rule(TOOL, (Argument("query", "customer: message"),))
LONGEST_QUERY_SHOWN = 100  # the model has the whole message already
# Until the model has been watched, so many cases are assumed. Of a listed question, it is taken to
# search as often as the row is relevant. Of any other it cannot know, so it always searches.
ASSUMED_IF_LISTED, ASSUMED_IF_UNLISTED = 5, 30


class Search(NamedTuple):
    message: str
    relevance: float  # of the best row, from 0 to 1
    is_listed: bool  # the rows' questions are in the prompt

    @property
    def guess(self) -> Guess:
        situation = f"{'listed' if self.is_listed else 'unlisted'}, relevance {self.band}"
        return Guess(Call.of(TOOL, {"query": self.message[:LONGEST_QUERY_SHOWN]}), RULE, situation)

    @property
    def band(self) -> float:
        return round(self.relevance * 5) / 5

    def priced(
        self, learned: Tallies, messages: Sequence[Message], call: reads.NextCall, rows: Any
    ) -> reads.Read | None:
        cases, rate = (ASSUMED_IF_LISTED, self.band) if self.is_listed else (ASSUMED_IF_UNLISTED, 1)
        counts = Counts(learned[self.guess.key])
        counts["seen"] += cases
        counts["now"] += cases * rate
        size = tokens.count(tables.shrink(to_json(rows)))
        return reads.priced(learned, messages, call, self.guess, counts, size)

    def observe(self, new: Tallies, turn: Sequence[Message]) -> None:
        """Count whether the model searched by itself, in whatever words, when code had not."""
        has_searched = any(call.tool == TOOL for each in turn for call in calls_in(each).values())
        new.add(self.guess.key, seen=1, now=has_searched)
