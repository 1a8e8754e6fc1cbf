"""A recorded conversation through the engine, which sees only what came before each reply."""

import re
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import NamedTuple

from frugal.calls import before_call
from frugal.context import tables
from frugal.context.engine import Engine, empty_context
from frugal.context.intake import take
from frugal.context.marks import Marks
from frugal.context.notes import Summarise
from frugal.context.recall import RECALL_SCHEMA
from frugal.context.tokens import count, message_tokens, prefix
from frugal.messages import Message, text_of, to_json, words_of
from frugal.rates import Rates, Reader
from frugal.replay.logs import Conversation
from frugal.settings.context import ContextSettings
from frugal.values import leaves

FILLER = "A model would write its summary here. "
SHORTEST, LONGEST = 3, 80  # characters of a value
_ALPHANUMERIC = re.compile("[A-Za-z0-9]")
_FIGURE = re.compile(r"[0-9]+(?:\.[0-9]+)?")


class Setup(NamedTuple):
    settings: ContextSettings
    rates: Rates
    summary_rates: Rates
    ranked: frozenset[str]
    marks: Mapping[str, Sequence[str]]


class Step(NamedTuple):
    at: int  # the recorded reply's position
    request: list[Message]
    summaries: list[list[Message]]  # the requests of the summary calls before it
    folds: int  # so far
    before: int  # input tokens, as recorded
    after: int  # and through the engine
    lost: list[str]  # the earlier values that the recorded reply used, and the request lacks


class Replay:
    def __init__(self, conversation: Conversation, setup: Setup) -> None:
        self.id, self.messages, self.recorded_tools = conversation
        policy = list(takewhile(lambda m: m["role"] == "system", self.messages))
        self.setup, self.start = setup, len(policy)  # where the transcript starts
        offered = self.recorded_tools
        self.tools = offered if RECALL_SCHEMA in offered else [*offered, RECALL_SCHEMA]
        system = "\n".join(map(text_of, policy))
        self.engine = Engine(setup.settings, system, self.tools, setup.ranked, setup.marks)
        self.prompt_tokens = count(to_json(self.tools)) + self.engine.system_tokens
        # The tokens of the recorded request before each message.
        sizes = map(message_tokens, self.messages)
        self.recorded = list(accumulate(sizes, initial=count(to_json(offered))))

    async def steps(self, summarise: Summarise | None = None) -> AsyncIterator[Step]:
        """Without `summarise`, a summary is filler: it takes its room and preserves nothing."""
        engine, setup, known = self.engine, self.setup, Known(self.engine.marks)
        context, reader = empty_context(), Reader("recorded", setup.rates, now=0)
        summaries: list[list[Message]] = []

        async def noted(request: list[Message]) -> str:
            summaries.append(request)
            length = setup.settings.summary_tokens
            return await summarise(request) if summarise else prefix(FILLER * length, length)

        for at, message in enumerate(self.messages):
            known.add(message)
            if message["role"] != "assistant":
                continue
            new, summaries = self.messages[self.start + context["taken"] : at], []
            context = await engine.compress(
                context, new, reader, summary_rates=setup.summary_rates, summarise=noted
            )
            prepared = before_call(engine, engine.truncate(context), reader)
            context, request = prepared.context, prepared.messages
            size = self.prompt_tokens + sum(map(message_tokens, request[1:]))
            visible = "\n".join(map(words_of, request))
            lost = sorted(value for value in known.cited(message) if not holds(visible, value))
            yield Step(at, request, summaries, context["folds"], self.recorded[at], size, lost)

    def shrunk(self, ranked: frozenset[str]) -> list[int]:
        """As `recorded`, had results been shrunk and nothing folded or cut."""
        endless = self.setup.settings.model_copy(update={"window": sys.maxsize})
        shrinker = replace(self.engine.shrinker, settings=endless, ranked=ranked)
        sizes = [0] * len(self.messages)
        for each in shrinker.shrink(take(empty_context(), self.messages[self.start :]))["view"]:
            sizes[self.start + each["at"]] += each["tokens"]
        return list(accumulate(sizes, initial=self.prompt_tokens))


class Known:
    """The values that customers and tools have brought in so far, which a reply may then cite."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self.by_start: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, message: Message) -> None:
        if message["role"] not in ("user", "tool"):
            return
        text = text_of(message)[: tables.MAX_CHARS]
        if message["role"] == "tool" and (value := tables.parse(text)) is not None:
            texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str))
            found = [t.removesuffix(".0") if isinstance(t, tables.Number) else t for t in texts]
        else:
            found = self.marks.find("identifier", text) + _FIGURE.findall(text)
        for each in found:
            if SHORTEST <= len(each) <= LONGEST:
                self.by_start[each[:SHORTEST]].add(each)

    def cited(self, reply: Message) -> set[str]:
        text = words_of(reply)
        starts = {text[at : at + SHORTEST] for at in range(len(text))} & self.by_start.keys()
        return {value for start in starts for value in self.by_start[start] if holds(text, value)}


def holds(text: str, value: str) -> bool:
    """As a whole: 120 is not in 1200."""
    at = -1
    while (at := text.find(value, at + 1)) >= 0:
        touched = at and _ALPHANUMERIC.match(text, at - 1)
        if not value.isascii() or not (touched or _ALPHANUMERIC.match(text, at + len(value))):
            return True
    return False
