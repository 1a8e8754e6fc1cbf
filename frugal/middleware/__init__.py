"""The context engine, the learned savings and the meter, for LangChain's `create_agent`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Annotated, Any, NotRequired

import orjson
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, OmitFromInput, PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import RemoveMessage
from langgraph.channels import UntrackedValue
from langgraph.types import Command

from frugal.calls import Prepared, after_call, before_call
from frugal.context import tokens
from frugal.context.engine import Engine
from frugal.cost.meter import Meter, add, service_tier_of, totals, usage_of
from frugal.cost.prices import Pricing
from frugal.cost.savings import History, PlainAgent
from frugal.learning import learner, reads
from frugal.learning.guesses import Call
from frugal.learning.schemas import LOAD_TOOLS
from frugal.learning.tallies import Tallies
from frugal.messages import Message
from frugal.middleware import tools, transcript
from frugal.middleware.listener import ModelCall, model_calls
from frugal.models.convert import BOUND_TO, drop_stale_thinking, plain
from frugal.models.endpoints import family_traits
from frugal.rates import Reader
from frugal.settings.context import ContextSettings
from frugal.settings.learning import LearningSettings
from frugal.settings.models import ModelSettings

QUIET: Any = {"tags": ["nostream"]}  # or the summary would stream to the customer


@dataclass
class Turn:
    plain_agent: PlainAgent
    meter: Meter = field(default_factory=dict)
    guessed: list[Call] = field(default_factory=list)


class FrugalState(AgentState[Any]):
    meter: NotRequired[Annotated[Meter, OmitFromInput, add]]
    # What another process needs to go on with the thread. The rest is rebuilt from `messages`.
    frugal: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    # These two last for one run, and are never checkpointed.
    report: NotRequired[Annotated[dict[str, Any], OmitFromInput, UntrackedValue]]
    frugal_turn: NotRequired[Annotated[Turn, PrivateStateAttr, UntrackedValue]]


class FrugalMiddleware(AgentMiddleware[FrugalState, Any, Any]):
    """The model is sent the engine's view, and `state["messages"]` stays whole."""

    state_schema = FrugalState

    def __init__(
        self,
        *,
        ranked: Iterable[str] = (),
        read_only: Iterable[str] = (),
        public: Iterable[str] = (),
        summary_model: BaseChatModel | None = None,
        settings: ContextSettings | None = None,
        learning: LearningSettings | None = None,
        hold_back: bool = True,
        prices: Mapping[str, Mapping[str, Any]] | None = None,
        marks: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.settings = context = settings or ContextSettings()
        self.summary_model, self.hold_back = summary_model, hold_back
        self.learning, self.learned = learning or LearningSettings(), Tallies()
        self.learning_lock, self._is_loaded = threading.Lock(), False
        self.tools, self.contexts = tools.own_tools(), transcript.Contexts()
        self.traits = traits = tools.Traits(ranked, read_only, public)
        models = ModelSettings.model_validate({"prices": prices or {}})
        self.pricing = cache(lambda model: Pricing(model, "", models, context))

        @lru_cache(maxsize=32)
        def engine(system: str, schemas: str) -> Engine:
            return Engine(context, system, orjson.loads(schemas), traits.ranked, marks or {})

        self.engine = engine

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        async def call(smaller: ModelRequest[Any]) -> Any:
            return handler(smaller)

        async def ask(model: Any, messages: list[Message]) -> Any:
            return model.invoke(messages, QUIET)

        if not self._is_loaded:
            self._load(request)
        try:
            Step(self, request).run(call, ask).send(None)  # it never waits, so it needs no loop
        except StopIteration as done:
            return done.value

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        if not self._is_loaded:
            await asyncio.to_thread(self._load, request)
        step = Step(self, request)
        return await step.run(handler, lambda model, messages: model.ainvoke(messages, QUIET))

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        try:
            return handler(request)
        except Exception as error:
            return tools.failure_of_guess(request.tool_call["id"], error)

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        call = request.tool_call["id"]
        try:
            async with asyncio.timeout(reads.SECONDS if call.startswith(tools.GUESS) else None):
                return await handler(request)
        except Exception as error:
            return tools.failure_of_guess(call, error)

    def _load(self, request: ModelRequest[Any]) -> None:
        """The tools are first seen here, and the vocabulary and the prices are read from disk."""
        self.traits.check_names(request.tools)
        tokens.load()
        self.pricing(_name(request.model)).rates()
        self._is_loaded = True


class Step:
    """One model call of the agent."""

    def __init__(self, frugal: FrugalMiddleware, request: ModelRequest[Any]) -> None:
        self.frugal, self.request, self.state = frugal, request, dict[str, Any](request.state)
        failed = tools.failed_guess(request.messages)
        kept = request.messages[: len(request.messages) - len(failed)]
        self.policy, self.originals = transcript.split(kept)
        self.messages = list(map(plain, self.originals))
        self.thread = str(self.originals[0].id) if self.originals else ""
        self.tools = [each for each in request.tools if getattr(each, "name", "") != LOAD_TOOLS]
        system = "\n".join(each.text for each in [request.system_message, *self.policy] if each)
        self.engine = frugal.engine(system, frugal.traits.schemas(self.tools))
        self.prompt_tokens = self.engine.system_tokens + self.engine.tool_tokens
        name, self.saved = _name(request.model), self.state.get("frugal", {})
        self.reader = Reader(name, frugal.pricing(name).planning_rates(), time.time())
        self.may_choose_tools = request.tool_choice in (None, "auto")
        self.turn: Turn = self.state.get("frugal_turn") or self._new_turn()
        removed = [RemoveMessage(str(each.id)) for each in failed]
        self.update: dict[str, Any] = {"frugal_turn": self.turn, "messages": removed}

    async def run(self, call: Callable[..., Awaitable[Any]], ask: Callable[..., Any]) -> Any:
        """`call` takes the request on to the agent's model, and `ask` calls the summary's."""
        if read := self._next_read():
            # The agent runs it like any other call, so other middleware can still guard it.
            response = ModelResponse[Any]([tools.asking_for(read)])
        else:
            with model_calls() as summaries:
                prepared = await self._prepare(ask)
            request, bound_to = self._request(prepared)
            with model_calls() as calls:
                response = await call(request)
            response.result[0].response_metadata.update(bound_to)
            self._finish(prepared, response, summaries, calls)
        return ExtendedModelResponse(response, Command(update=self.update))

    def _new_turn(self) -> Turn:
        before = self.saved.get("history", History(tokens=0, sent={}, spent=0))
        pricing, now = self.frugal.pricing, self.reader.now
        return Turn(PlainAgent(before, self.prompt_tokens, lambda name: pricing(name).rates(), now))

    def _next_read(self) -> reads.Read | None:
        frugal, guessed = self.frugal, self.turn.guessed
        if not (self.may_choose_tools and learner.may_guess(frugal.learning, self.thread, guessed)):
            return None
        recent = self.messages[max(_turn_start(self.messages) - learner.RECENT, 0) :]
        size = self.prompt_tokens + min(learner.rough_size(recent), frugal.settings.window)
        call, readable = reads.NextCall(self.reader.rates, size), frugal.traits.reads(self.tools)
        if read := reads.next_read(frugal.learned, recent, readable, call, guessed):
            guessed.append(read.guess.call)
        return read

    async def _prepare(self, ask: Callable[..., Any]) -> Prepared:
        frugal, engine, model = self.frugal, self.engine, self.frugal.summary_model

        async def summarise(asked: list[Message]) -> str:
            return str((await ask(model, asked)).text)

        context = frugal.contexts.resume(engine, self.thread, self.saved, self.messages)
        context = await engine.compress(
            context,
            self.messages[context["taken"] :],
            self.reader,
            summary_rates=frugal.pricing(_name(model)).planning_rates() if model else None,
            summarise=summarise if model else None,
        )
        learned = frugal.learned if frugal.hold_back and self.may_choose_tools else None
        prepared = before_call(engine, engine.truncate(context), self.reader, learned)
        self.update["frugal"] = frugal.contexts.keep(self.thread, prepared.context, self.messages)
        return prepared

    def _request(self, prepared: Prepared) -> tuple[ModelRequest[Any], dict[str, int]]:
        """The smaller request, and what the reply's metadata must carry if the model is Claude."""
        engine, bound_to = self.engine, {}
        sent: Any = [*self.policy, *transcript.to_send(engine, prepared.context, self.originals)]
        if family_traits(self.reader.name).get("binds_thinking"):
            sent, bound_to[BOUND_TO] = drop_stale_thinking(sent, [engine.system, prepared.tools])
        by_schema = dict(zip(map(id, engine.tools), self.tools, strict=True))
        offered = [by_schema.get(id(each), each) for each in prepared.tools]
        return self.request.override(messages=sent, tools=offered), bound_to

    def _finish(
        self, sent: Prepared, response: Any, summaries: list[ModelCall], calls: list[ModelCall]
    ) -> None:
        """Bill the calls, and learn from the turn if this reply ends it."""
        frugal, turn, replies = self.frugal, self.turn, list(map(plain, response.result))
        messages, paid = [*self.messages, *replies], self._bill(calls, sent)
        if calls:  # a later middleware may have answered by itself, or chosen another model
            made = after_call(sent, replies[0], totals(paid))
            made["tier"], *_ = calls[-1]
            turn.plain_agent.follow(messages[_after_last_reply(self.messages) :], [made])
        meter = add(self._bill(summaries), paid)
        turn.meter = add(turn.meter, meter)
        report = turn.plain_agent.report(turn.meter)
        report["thread_usd"] = totals(add(self.state.get("meter", {}), meter))["usd"]
        self.update |= {"meter": meter, "report": report}
        self.update["frugal"]["history"] = turn.plain_agent.history

        has_calls = any(each.get("tool_calls") for each in replies)
        if response.structured_response is not None or not has_calls:  # the turn is over
            start, readable = _turn_start(messages), frugal.traits.reads(self.tools)
            with frugal.learning_lock:
                new = learner.lessons(frugal.learned, messages, start, self.engine.tools, readable)
                learner.absorb(frugal.learned, new)

    def _bill(self, calls: list[ModelCall], sent: Prepared | None = None) -> Meter:
        """For the agent's calls, given what they were `sent`, or else for the summary's."""
        meter, opening = Meter(), not self.saved
        for model, asked, reply in calls:
            pricing = self.frugal.pricing(model)
            usage, estimated = usage_of(reply, map(plain, asked), sent.tools if sent else ())
            if sent and not estimated:
                now = self.reader.now
                pricing.cache.see(self.thread, sent.tools, sent.messages, usage, now, opening)
            line = pricing.line(usage, estimated, service_tier_of(reply))
            meter = add(meter, {model: {"agent" if sent else "summary": line}})
        return meter


def _turn_start(messages: Sequence[Message]) -> int:
    return next((at for at in reversed(range(len(messages))) if messages[at]["role"] == "user"), 0)


def _after_last_reply(messages: Sequence[Message]) -> int:
    """The position after the latest message that a model wrote."""
    replies = (at for at in reversed(range(len(messages))) if messages[at]["role"] == "assistant")
    return next((at + 1 for at in replies if "by_code" not in messages[at]["meta"]), 0)


def _name(model: Any) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__))
