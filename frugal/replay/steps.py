"""A recorded conversation through the engine, which sees only what came before each reply."""

from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from frugal.calls import before_call
from frugal.context.engine import Context, Engine, empty_context
from frugal.context.recall import RECALL_SCHEMA
from frugal.context.summary import Summarise
from frugal.context.tokens import prefix
from frugal.messages import Message, text_of
from frugal.rates import Rates, Reader
from frugal.replay.records import Conversation
from frugal.settings.context import ContextSettings

FILLER = "A model would write its summary here. "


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
    context: Context


class Replay:
    def __init__(self, conversation: Conversation, setup: Setup) -> None:
        self.id, self.messages, self.recorded_tools = conversation
        self.setup = setup
        policy = list(takewhile(lambda m: m["role"] == "system", self.messages))
        self.start = len(policy)  # of the transcript
        offered = self.recorded_tools
        self.tools = offered if RECALL_SCHEMA in offered else [*offered, RECALL_SCHEMA]
        system = "\n".join(map(text_of, policy))
        self.engine = Engine(setup.settings, system, self.tools, setup.ranked, setup.marks)

    async def steps(self, summarise: Summarise | None = None) -> AsyncIterator[Step]:
        """Without `summarise`, a summary is filler: it takes its room and preserves nothing."""
        context, setup = empty_context(), self.setup
        asked: list[list[Message]] = []
        reader = Reader("recorded", setup.rates, now=0)

        async def noted(request: list[Message]) -> str:
            asked.append(request)
            length = setup.settings.summary_tokens
            return await summarise(request) if summarise else prefix(FILLER * length, length)

        for at, message in enumerate(self.messages):
            if message["role"] == "assistant":
                new = self.messages[self.start + context["taken"] : at]
                context = await self.engine.compress(
                    context, new, reader, summary_rates=setup.summary_rates, summarise=noted
                )
                prepared = before_call(self.engine, self.engine.truncate(context), reader)
                context = prepared.context
                yield Step(at, prepared.messages, asked.copy(), context)
                asked.clear()
