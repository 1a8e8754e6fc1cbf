"""Finds the conversations among a log's records.

A record is a whole conversation, or a span of a trace, as LangSmith and Langfuse export them. Each
model call repeats the history before it, so a trace counts by its longest call, and only if no
other trace goes on from there.
"""

import json
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from frugal.messages import Message, text_of, to_json
from frugal.replay.messages import chat_messages, chat_tools, decoded, first, is_message, shape

MODEL_CALLS = "llm", "chat_model", "generation"
CHILDREN = "child_runs", "runs", "observations", "traces", "data", "post", "patch"
HISTORIES = "messages", "conversations", "conversation", "contents", "prompt", "input"
SYSTEMS = "system", "instructions", "system_instruction", "systemInstruction"
REPLIES = "messages", "generations", "choices", "candidates", "message", "output", "content", "text"
REPLY_PARTS = "text", "thinking", "tool_use", "tool-call"
SPAN_KEYS = {"run_type", "traceId", "trace_id", "observations"}
THREAD_KEYS = "thread_id", "session_id", "sessionId", "conversation_id"


class Conversation(NamedTuple):
    id: Any
    messages: list[Message]
    tools: list[dict[str, Any]]


class Records:
    """Calls come in any order, so they wait in `spool`, a temporary file, until the log ends."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._continued: set[int] = set()  # hashes of the histories that a later call repeats
        # By trace: whether its best span is a model call, its length, and its place in the spool.
        self._best: dict[Any, tuple[bool, int, int]] = {}
        self._halves: dict[Any, dict[str, Any]] = {}  # runs of which only one row has come

    def add(
        self, value: Any, number: int, bad: Callable[[Exception], None], thread: Any = None
    ) -> Iterator[Conversation]:
        """Yields the record if it is a whole conversation. `bad` is told of what is unknown."""
        record = value if isinstance(value, dict) else {"messages": value}
        # LangSmith logs a run as it starts, with its inputs, and again with its outputs.
        if record.keys() & {"inputs", "outputs"} and isinstance(run := record.get("id"), str):
            record = self._halves.pop(run, {}) | {k: v for k, v in record.items() if v is not None}
            is_whole = record.keys() >= {"inputs", "outputs"}
            if record.keys() & {"run_type", "trace_id"} and not is_whole:
                self._halves[run] = record
                return
        thread = _thread(record) or thread
        lists = [] if "messages" in record else [record.get(key) for key in CHILDREN]
        children = [each for given in lists if isinstance(given, list) for each in given]
        for child in children:
            yield from self.add(child, number, bad, thread)
        kind = str(first(record, "run_type", "type")).lower()
        is_span = bool(lists and record.keys() & SPAN_KEYS)
        # Another span stands in for the model calls, if the export has none and it has messages.
        is_call = kind in MODEL_CALLS or not is_span
        if kind == "tool" or (children and not is_span):
            return
        try:
            found = _conversation(record, thread or record.get("id", number))
        except ValueError as error:
            return bad(error) if is_call else None
        if is_span or record.keys() & {"output", "outputs", "response"}:
            trace = first(record, "traceId", "trace_id") or record.get("id") or self._spool.tell()
            self._hold(found, str(thread), str(trace), is_call)
        else:
            yield found._replace(id=record.get("id", found.id))

    def held(self) -> Iterator[Conversation]:
        has_calls = any(is_call for is_call, _, _ in self._best.values())
        for is_call, _, place in self._best.values():
            self._spool.seek(place)
            history, found = json.loads(self._spool.readline())
            if history not in self._continued and is_call == has_calls:
                self._continued.add(history)
                yield Conversation(*found)

    def _hold(self, found: Conversation, thread: str, trace: str, is_call: bool) -> None:
        history = hash((thread, is_call))
        for message in found.messages:
            if message["role"] != "system":  # it may change from call to call, as with a date
                self._continued.add(history)
                # A reply may come back in the next request with other ids for its calls.
                calls = to_json([call["function"] for call in message.get("tool_calls", ())])
                history = hash((history, text_of(message), calls))
        rank = is_call, len(found.messages), self._spool.tell()
        self._best[thread, trace] = max(rank, self._best.get((thread, trace), rank))
        self._spool.write(f"{to_json([history, list(found)])}\n".encode())


def _conversation(record: dict[str, Any], name: Any) -> Conversation:
    items, tools = _request(first(record, "inputs", "request") or record)
    in_langsmith = _at(record, "extra", "invocation_params", "tools")
    in_telemetry = _at(record, "metadata", "attributes", "gen_ai.tool.definitions")
    tools = tools or _at(record, "tools") or in_langsmith or in_telemetry or []
    if not isinstance(tools, list):
        raise ValueError(f'"tools" is {shape(tools)}, and not a list')
    replies = _reply(decoded(first(record, "outputs", "output", "response")))
    asked, answered = chat_messages(items), chat_messages(replies)
    if any(message["role"] == "user" for message in answered):  # a graph gives its whole state
        asked = [m for m in asked if m["role"] == "system" and m not in answered]
    return Conversation(name, asked + answered, [one for t in tools for one in chat_tools(t)])


def _request(request: Any) -> tuple[list[Any], Any]:
    """A request's messages and tools, in their own format."""
    if isinstance(request := decoded(request), list):
        items = [each for item in request for each in (item if isinstance(item, list) else [item])]
        # Langfuse's LangChain handler lists each tool as one more message.
        tools = [item for item in items if _is_schema(item)]
        return [item for item in items if item not in tools], [tool["content"] for tool in tools]
    if (history := decoded(first(request, *HISTORIES))) is None:
        raise ValueError(f'expected "messages", and found {shape(request)}')
    if request.get("previous_response_id"):
        raise ValueError('its history is not in the log, but behind "previous_response_id"')
    is_one = is_message(history) or (isinstance(history, str) and "messages" not in request)
    items, tools = _request([history] if is_one else history)
    options = (_at(request, "config") or {}) | request  # Gemini's SDK keeps them apart
    if system := first(options, *SYSTEMS):
        items.insert(0, {"role": "system", "content": first(system, "parts") or system})
    return items, decoded(first(options, "tools", "functions")) or tools


def _reply(output: Any) -> list[Any]:
    if not output:
        return []
    if is_message(output):
        return [{"role": "assistant"} | output if "parts" in output else output]
    is_parts = isinstance(output, list) and first(output[0], "type") in REPLY_PARTS
    if is_parts or isinstance(output, str):
        return [{"role": "assistant", "content": output}]
    if isinstance(output, list):
        return [item for each in output for item in _reply(each)]
    if (key := next((key for key in REPLIES if first(output, key) is not None), None)) is None:
        return _reply(to_json(output))  # structured output
    return _reply(output[key][:1] if key in ("choices", "candidates") else output[key])


def _is_schema(item: Any) -> bool:
    is_bare = first(item, "role") == "tool" and item.keys() == {"role", "content"}
    return is_bare and first(item["content"], "function", "parameters", "input_schema") is not None


def _thread(record: dict[str, Any]) -> Any:
    """LangSmith's own `session_id` names the project, so its threads are in the metadata only."""
    places = _at(record, "extra", "metadata"), _at(record, "metadata"), _at(record, "trace")
    found = (first(each, *THREAD_KEYS) for each in (*places, "run_type" in record or record))
    return next(filter(None, found), None)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = decoded(first(value, key))
    return value
