"""A model and tools that do what a recording says, and a provider that bills for it."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from frugal.context import tokens
from frugal.context.marks import Marks
from frugal.learning.guesses import Call, calls_by_id
from frugal.learning.schemas import LOAD_TOOLS
from frugal.messages import Message, text_of, tool_call, words_of
from frugal.rates import Rates
from frugal.replay.logs import Conversation
from frugal.replay.steps import Known, holds
from frugal.tools.tool import WORDS

MODEL, RATES = "gpt-6.1-sol", Rates(2.5, 0.1, 10, write_premium=1.25)
CHEAP_MODEL, CHEAP_SHARE = "gpt-6-luna", 0.05  # of those prices; it makes everyone's side calls
SUMMARY = " ".join(["The customer asked about their account, and the agent looked into it."] * 10)
FETCH_TOKENS, FETCH_CALL_TOKENS = 200, 25  # to get back a value that a request lacked
WORDS_IF_UNASKED = "I will make the change that you asked for, with the details that we agreed on."
PLAIN_YES = re.compile(r"(?i)(yes|yeah|yep|sure)\b[^?]{0,160}$")
SEEN = 0.9  # of a result's values must be in the request, for the model not to ask again


class Step(NamedTuple):
    """One of the recorded model's messages."""

    message: Message
    results: dict[Call, str]
    needs: set[str]  # the values that it took from earlier in the conversation
    words: str = ""  # of a write: what the customer is asked to confirm


class Turn(NamedTuple):
    question: str
    steps: list[Step]


class Recording:
    def __init__(self, conversation: Conversation) -> None:
        messages, known = conversation.messages, Known(Marks({}))
        self.policy = text_of(messages[0]) if messages[0]["role"] == "system" else ""
        self.tools, self.turns = conversation.tools, list[Turn]()
        results = {
            each["tool_call_id"]: text_of(each) for each in messages if "tool_call_id" in each
        }
        for at, message in enumerate(messages):
            if message["role"] == "user":
                self.turns.append(Turn(text_of(message), []))
            elif message["role"] == "assistant" and self.turns:
                # Some logs use one id again and again, so the nearest result goes first.
                nearest = reversed(messages[at + 1 : at + 1 + len(calls_by_id(message))])
                given = results | {each.get("tool_call_id"): text_of(each) for each in nearest}
                answered = {call: given.get(id_, "") for id_, call in calls_by_id(message).items()}
                self.turns[-1].steps.append(Step(message, answered, known.cited(message)))
            known.add(message)
        self.turns = [turn for turn in self.turns if turn.steps]
        self.steps = [step for turn in self.turns for step in turn.steps]


class Provider:
    """It caches prefixes that end with a whole message."""

    def __init__(self, least_prefix: float) -> None:
        self.rates = RATES._replace(least_prefix=least_prefix)
        self.usd, self.calls, self.prefixes = 0.0, 0, set[int]()

    def bill(
        self, model: str, request: Sequence[Message], tools: Sequence[Any], output: int
    ) -> Any:
        """Gives the usage, in LangChain's form. Each model has a cache of its own."""
        size, cached, prefix = tokens.schema_tokens(tools), 0, hash((model, json.dumps(tools)))
        for message in request:
            size += tokens.MESSAGE_TOKENS + tokens.count(words_of(message))
            prefix = hash((prefix, message["role"], words_of(message)))
            if self.rates.caches(size):
                cached = size if prefix in self.prefixes else cached
                self.prefixes.add(prefix)
        self.usd += self.rates.call_usd(size, cached, output) * (model == MODEL or CHEAP_SHARE)
        self.calls += bool(tools)
        written = size - cached if self.rates.caches(size) else 0
        return _usage(size, output, cache_read=cached, cache_creation=written)


class Playback:
    """The model leaves out a read that the agent has made by itself and put in the request.

    Where writes are confirmed by the agent, the model does not ask first: if the recording asks and
    gets a plain yes, the model proposes the write at once, in the words of its question.
    """

    def __init__(self, recordings: Sequence[Recording], reads: str, provider: Provider) -> None:
        self.is_read, self.provider, self.counts = re.compile(reads).match, provider, Counter[str]()
        self.confirms = False  # whether the agent has each write confirmed
        self.results: dict[str, dict[Call, str]] = defaultdict(dict)
        for step in (step for recording in recordings for step in recording.steps):
            for call, result in step.results.items():
                self.results[call.tool].setdefault(call, result)
        calls = (call for results in self.results.values() for call in results)
        self.keys = {str(v) for call in calls for v in json.loads(call.arguments).values()}

    def open(self, recording: Recording) -> None:
        self.recording, self.to_play = recording, deque[Step]()
        self.asked: dict[Call, str] = {}  # by the model and not yet run, with their results
        self.ahead: set[Call] = set()
        self.last: tuple[Step, str] | None = None  # the latest step, and the model that played it
        self.proposed_early = False  # the next turn's first step has been played in this one

    def start_turn(self, turn: Turn) -> None:
        self.to_play, self.turn = deque(turn.steps[self.proposed_early :]), turn
        self.proposed_early = False

    def end_turn(self) -> None:
        if not self.proposed_early:
            left = [*self.asked, *(call for step in self.to_play for call in step.results)]
            self.counts["missed_writes"] += sum(not self.is_read(call.tool) for call in left)
            self.asked.clear()

    @property
    def has_write_waiting(self) -> bool:
        return any(not self.is_read(call.tool) for call in self.asked)

    def run_tool(self, name: str, arguments: dict[str, Any]) -> str:
        if (call := Call.of(name, arguments)) in self.asked:
            by_cheap = self.last and self.last[1] == CHEAP_MODEL
            self.counts["cheap_writes"] += bool(by_cheap and not self.is_read(name))
            return self.asked.pop(call)
        self.counts["reads_ahead" if self.is_read(name) else "stray_writes"] += 1
        self.ahead.add(call)
        for step in (*self.to_play, *self.recording.steps):
            if call in step.results:
                return step.results[call]
        return self.results[name].get(call) or self._borrowed(call)

    def reply(self, model: str, request: list[Message], tools: list[Any]) -> AIMessage:
        if not tools:
            text = all_is_well(text_of(request[0])) or SUMMARY
            usage = self.provider.bill(CHEAP_MODEL, request, [], tokens.count(text))
            return AIMessage(text, usage_metadata=usage)

        visible = "\n".join(map(words_of, request))
        offered = {tool["function"]["name"]: tool["function"] for tool in tools}
        # A write that is still waiting has been passed up to this model, which decides the same.
        step = self.last[0] if self.last and self.has_write_waiting else self._next_step(visible)
        if self.confirms and not (step.results or self.to_play):
            step = self._write_instead(step) or step
        missing = sorted({call.tool for call in step.results} - offered.keys())
        if missing and LOAD_TOOLS in offered:
            self.to_play.appendleft(step)
            self.asked.clear()
            self.counts["tool_loads"] += 1
            return self._say(model, "", [Call.of(LOAD_TOOLS, {"names": missing})], request, tools)

        self.asked |= step.results
        self.last = step, model
        self.counts.update(steps=1, cheap_steps=model == CHEAP_MODEL)
        calls = [_with_words(call, step.words, offered.get(call.tool)) for call in step.results]
        said = self._say(model, text_of(step.message), calls, request, tools)
        if not all(holds(visible + step.words, value) for value in step.needs):
            self.counts["steps_not_whole"] += 1
            fetched = {"role": "tool", "content": "x " * FETCH_TOKENS}
            self.provider.bill(model, [*request, fetched], tools, FETCH_CALL_TOKENS)
        return said

    def _write_instead(self, ask: Step) -> Step | None:
        turns = self.recording.turns
        at = next(at for at, turn in enumerate(turns, 1) if turn is self.turn)
        if at == len(turns) or not PLAIN_YES.match(" ".join(turns[at].question.split())):
            return None
        write, words = turns[at].steps[0], text_of(ask.message)
        is_known = not any(
            holds(turns[at].question, v) and not holds(words, v) for v in write.needs
        )
        self.proposed_early = is_known and any(not self.is_read(c.tool) for c in write.results)
        return write._replace(words=words) if self.proposed_early else None

    def _next_step(self, visible: str) -> Step:
        while self.to_play:
            step = self.to_play.popleft()
            made = {c for c in self.ahead & set(step.results) if _is_in(step.results[c], visible)}
            self.ahead -= made
            self.counts["reads_used"] += len(made)
            left = {call: result for call, result in step.results.items() if call not in made}
            if left or not made:
                return step._replace(results=left)
        return Step({"role": "assistant", "content": "One moment."}, {}, set())

    def _say(
        self, model: str, text: str, calls: list[Call], request: list[Message], tools: list[Any]
    ) -> AIMessage:
        made = [tool_call(call.tool, json.loads(call.arguments)) for call in calls]
        output = tokens.count(words_of({"content": text, "tool_calls": made}))
        listed = [
            {"id": each["id"], "name": call.tool, "args": json.loads(call.arguments)}
            for each, call in zip(made, calls, strict=True)
        ]
        usage = self.provider.bill(model, request, tools, output)
        return AIMessage(text, tool_calls=listed, usage_metadata=usage)

    def _borrowed(self, call: Call) -> str:
        """A wrong guess gets another call's result, so that it costs what it would. That result's
        keys are spoilt, or the next guess could follow them."""
        others = list(self.results[call.tool].values()) or [""]
        result = others[crc32(call.arguments.encode()) % len(others)]
        return re.sub(r'[^\s"]*\d[^\s",}\]]*', self._spoilt, result)

    def _spoilt(self, found: re.Match[str]) -> str:
        return found[0][::-1] if found[0] in self.keys else found[0]


class RecordedModel(BaseChatModel):
    playback: Any
    model_name: str = MODEL

    @property
    def _llm_type(self) -> str:
        return "recorded"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        request: Any = convert_to_openai_messages(messages)
        reply = self.playback.reply(self.model_name, request, options.get("tools", []))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def all_is_well(instructions: str) -> str:
    """The answer to one of the agent's checks. Empty if these instructions ask for no verdict."""
    if names := re.findall(r'"(\w+)": ?\{[^{}]*"type": ?"boolean"', instructions):
        return json.dumps(dict.fromkeys(names, True))
    return "yes" if re.search(r"\byes\b", instructions) else ""


def _with_words(call: Call, words: str, function: dict[str, Any] | None) -> Call:
    if not function or WORDS not in function["parameters"].get("properties", {}):
        return call
    return Call.of(call.tool, json.loads(call.arguments) | {WORDS: words or WORDS_IF_UNASKED})


def _is_in(result: str, visible: str) -> bool:
    known = Known(Marks({}))
    known.add({"role": "tool", "content": result})
    values = set[str]().union(*known.by_start.values())
    return sum(holds(visible, value) for value in values) >= SEEN * len(values)


def _usage(size: int, output: int, **details: int) -> Any:
    counts = {"input_tokens": size, "output_tokens": output, "total_tokens": size + output}
    return counts | {"input_token_details": details}
