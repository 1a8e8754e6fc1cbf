"""The context engine, the learned savings and the meter, for LangChain's `create_agent`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, NotRequired, cast

import orjson
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, OmitFromInput, PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.channels import UntrackedValue
from langgraph.types import Command

from frugal.calls import Prepared, after_call, before_call
from frugal.context import tokens
from frugal.context.engine import Engine
from frugal.cost.meter import Meter, add, totals
from frugal.cost.savings import History, PlainAgent
from frugal.errors import FrugalError
from frugal.learning import learner, reads
from frugal.learning.guesses import Call, ReadTool
from frugal.learning.schemas import LOAD_TOOLS
from frugal.learning.tallies import Tallies
from frugal.messages import Message, to_json
from frugal.middleware import guessing, history
from frugal.middleware.billing import Billing, ModelCall, model_calls
from frugal.middleware.convert import to_send
from frugal.middleware.guessing import GUESS, failure_of_guess
from frugal.models.convert import BOUND_TO, drop_stale_thinking, plain
from frugal.models.endpoints import family_traits
from frugal.rates import Reader
from frugal.settings.context import ContextSettings
from frugal.settings.learning import LearningSettings
from frugal.settings.models import ModelSettings
from frugal.tools.mcp_marks import is_marked_read_only

Ask = Callable[[BaseChatModel, list[Message]], Awaitable[AIMessage]]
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


class Step(NamedTuple):
    request: ModelRequest[Any]  # as it is to be sent
    prepared: Prepared
    engine: Engine
    thread: str
    messages: list[Message]  # the whole transcript
    summaries: Meter
    update: dict[str, Any]
    bound_to: dict[str, int]  # for the reply's metadata, if the model is Claude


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
        self.billing = Billing(ModelSettings.model_validate({"prices": prices or {}}), context)
        ranked, self.read_only, self.public = map(_names, (ranked, read_only, public))
        self.learning, self.learned = learning or LearningSettings(), Tallies()
        self.tools = history.own_tools()
        self._named, self._is_loaded = ranked | self.read_only | self.public, False
        self._contexts, self._learning_lock = history.Contexts(), threading.Lock()
        self._schemas: dict[str, str] = {}
        self._read_tools: dict[str, ReadTool] = {}
        self._engine = lru_cache(maxsize=32)(
            lambda system, tools: Engine(context, system, orjson.loads(tools), ranked, marks or {})
        )

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        async def ask(model: BaseChatModel, messages: list[Message]) -> AIMessage:
            return model.invoke(messages, QUIET)

        self._load(request)
        try:
            self._prepare(request, ask).send(None)  # nothing in it waits, so it needs no loop
        except StopIteration as done:
            step = done.value
        if not isinstance(step, Step):
            return step
        with model_calls() as calls:
            return self._finish(step, handler(step.request), calls)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        if not self._is_loaded:
            await asyncio.to_thread(self._load, request)
        step = await self._prepare(request, lambda model, asked: model.ainvoke(asked, QUIET))
        if not isinstance(step, Step):
            return step
        with model_calls() as calls:
            return self._finish(step, await handler(step.request), calls)

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        try:
            return handler(request)
        except Exception as error:
            return failure_of_guess(request.tool_call["id"], error)

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        call = request.tool_call["id"]
        try:
            async with asyncio.timeout(reads.SECONDS if call.startswith(GUESS) else None):
                return await handler(request)
        except Exception as error:
            return failure_of_guess(call, error)

    def _load(self, request: ModelRequest[Any]) -> None:
        """The tools are first seen here, and the vocabulary and the prices are read from disk."""
        if self._is_loaded:
            return
        names = [tool.name for tool in request.tools if isinstance(tool, BaseTool)]
        if unknown := self._named.difference(names):
            raise FrugalError(
                f"FrugalMiddleware: there is no tool {', '.join(sorted(unknown))} among "
                f"{', '.join(names)}. Mend the name, or list any middleware that hides tools later."
            )
        tokens.load()
        self.billing.rates(_name(request.model))
        self._is_loaded = True

    async def _prepare(
        self, request: ModelRequest[Any], ask: Ask
    ) -> Step | ExtendedModelResponse[Any]:
        """The request to send, or else a reply that asks for a read before the model would. The
        agent runs that call like any other, so other middleware can still guard it."""
        failed = guessing.failed_guess(request.messages)
        policy, transcript = history.split(request.messages[: len(request.messages) - len(failed)])
        system = "\n".join(each.text for each in [request.system_message, *policy] if each)
        tools = [tool for tool in request.tools if getattr(tool, "name", "") != LOAD_TOOLS]
        engine = self._engine(system, f"[{','.join(map(self._schema_json, tools))}]")
        messages, thread = list(map(plain, transcript)), str(transcript[0].id) if transcript else ""
        name, summary_model = _name(request.model), self.summary_model
        reader = Reader(name, self.billing.rates(name), time.time())
        state: Any = request.state
        saved, prompt = state.get("frugal", {}), engine.system_tokens + engine.tool_tokens
        before = saved.get("history", History(tokens=0, sent={}, spent=0))
        turn = state.get("frugal_turn") or Turn(
            PlainAgent(before, prompt, self.billing.known_rates, reader.now)
        )
        update = {"frugal_turn": turn, "messages": [RemoveMessage(str(m.id)) for m in failed]}

        is_free_to_choose = request.tool_choice in (None, "auto")
        if is_free_to_choose and learner.may_guess(self.learning, thread, turn.guessed):
            recent = messages[max(_turn_start(messages) - learner.RECENT, 0) :]
            size = prompt + min(learner.rough_size(recent), self.settings.window)
            call, readable = reads.NextCall(reader.rates, size), self._reads(engine)
            if read := reads.next_read(self.learned, recent, readable, call, turn.guessed):
                turn.guessed.append(read.guess.call)
                reply = ModelResponse[Any]([guessing.asking_for(read)])
                return ExtendedModelResponse(reply, Command(update=update))

        async def summarise(asked: list[Message]) -> str:
            return (await ask(cast(BaseChatModel, summary_model), asked)).text

        context = self._contexts.resume(engine, thread, saved, messages)
        with model_calls() as summary_calls:
            context = await engine.compress(
                context,
                messages[context["taken"] :],
                reader,
                summary_rates=self.billing.rates(_name(summary_model)) if summary_model else None,
                summarise=summarise if summary_model else None,
            )
        learned = self.learned if self.hold_back and is_free_to_choose else None
        prepared = before_call(engine, engine.truncate(context), reader, learned)
        context, room = prepared.context, self.settings.window // 20
        update["frugal"] = self._contexts.keep(thread, context, messages)
        folded_instructions = history.instructions(transcript[: context["cut"]], room)
        sent: Any = [*policy, *folded_instructions, *to_send(engine.entries(context), transcript)]
        by_schema = dict(zip(map(id, engine.tools), tools, strict=True))
        offered = [by_schema.get(id(each), each) for each in prepared.tools]
        summaries = self.billing.meter(summary_calls, "summary")
        bound_to = {}
        if family_traits(name).get("binds_thinking"):
            sent, bound_to[BOUND_TO] = drop_stale_thinking(sent, [system, prepared.tools])
        smaller = request.override(messages=sent, tools=offered)
        return Step(smaller, prepared, engine, thread, messages, summaries, update, bound_to)

    def _finish(
        self, step: Step, response: ModelResponse[Any], calls: list[ModelCall]
    ) -> ExtendedModelResponse[Any]:
        """Bill the calls, and learn from the turn if this reply ends it."""
        request, prepared, engine, thread, before, summaries, update, bound_to = step
        response.result[0].response_metadata.update(bound_to)
        turn, state = update["frugal_turn"], cast(Any, request.state)
        paid = self.billing.meter(calls, "agent", prepared.tools)
        replies = list(map(plain, response.result))
        messages, meter = [*before, *replies], add(summaries, paid)
        if calls:  # a later middleware may have answered by itself, or chosen another model
            self.billing.watch(thread, calls[-1], prepared, opening="frugal" not in state)
            made = after_call(prepared, replies[0], totals(paid))
            made["tier"] = calls[-1].model
            turn.plain_agent.follow(messages[_after_last_reply(before) :], [made])
        turn.meter = add(turn.meter, meter)
        report = turn.plain_agent.report(turn.meter)
        report["thread_usd"] = totals(add(state.get("meter", {}), meter))["usd"]
        update["frugal"]["history"] = turn.plain_agent.history

        has_calls = any(each.get("tool_calls") for each in replies)
        if response.structured_response is not None or not has_calls:  # the turn is over
            start, tools = _turn_start(messages), self._reads(engine)
            with self._learning_lock:
                new = learner.lessons(self.learned, messages, start, engine.tools, tools)
                learner.absorb(self.learned, new)
        update |= {"meter": meter, "report": report}
        return ExtendedModelResponse(response, Command(update=update))

    def _schema_json(self, tool: Any) -> str:
        """Making a tool's schema takes a millisecond, so each tool is looked at once."""
        if not isinstance(tool, BaseTool):
            return to_json(tool)
        if tool.name not in self._schemas:
            schema, is_public = convert_to_openai_tool(tool), tool.name in self.public
            if is_public or tool.name in self.read_only or is_marked_read_only(tool):
                is_unbound = not (is_public or guessing.knows_the_customer(tool))
                parameters = schema["function"].get("parameters") or {}
                self._read_tools[tool.name] = ReadTool(parameters, is_unbound)
            self._schemas[tool.name] = to_json(schema)
        return self._schemas[tool.name]

    def _reads(self, engine: Engine) -> dict[str, ReadTool]:
        """Of this call's tools, those that may be read ahead."""
        names = (each.get("function", {}).get("name") for each in engine.tools)
        return {name: self._read_tools[name] for name in names if name in self._read_tools}


def _turn_start(messages: Sequence[Message]) -> int:
    return next((at for at in reversed(range(len(messages))) if messages[at]["role"] == "user"), 0)


def _after_last_reply(messages: Sequence[Message]) -> int:
    """The position after the latest message that a model wrote."""
    replies = (at for at in reversed(range(len(messages))) if messages[at]["role"] == "assistant")
    return next((at + 1 for at in replies if "by_code" not in messages[at]["meta"]), 0)


def _names(given: Iterable[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)


def _name(model: Any) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__))
