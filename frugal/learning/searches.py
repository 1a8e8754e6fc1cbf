"""A search of the FAQ for the customer's message, which is priced like any other read ahead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from frugal.context import tables, tokens
from frugal.learning import reads
from frugal.learning.guesses import Argument, Call, Guess, Rule, calls_in
from frugal.learning.tallies import Tallies
from frugal.messages import Message, to_json

TOOL = "search_faq"
RULE = Rule(TOOL, (Argument("query", "customer: message"),))
LONGEST_QUERY_SHOWN = 100  # the model has the whole message already
PRIOR_CASES = 5  # what the relevance counts for, beside what the model has been seen to do
LEAST_PRIOR_UNLISTED = 0.85  # the model cannot answer from what it has not seen, so it will search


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
        counts = learned[reads.key_of(self.guess)]
        counts["seen"] += PRIOR_CASES
        counts["now"] += PRIOR_CASES * max(self.band, 0 if self.is_listed else LEAST_PRIOR_UNLISTED)
        size = tokens.count(tables.shrink(to_json(rows)))
        read = reads.priced(learned, messages, call, self.guess, counts, size)
        # A model that sees neither question nor answer may make one up, so these go even at a loss.
        return read or (None if self.is_listed else reads.Read(self.guess, 0, 0, 0))

    def observe(self, new: Tallies, turn: Sequence[Message]) -> None:
        """Count whether the model searched by itself, in whatever words, when code had not."""
        has_searched = any(call.tool == TOOL for each in turn for call in calls_in(each).values())
        new.add(reads.key_of(self.guess), seen=1, now=has_searched)
