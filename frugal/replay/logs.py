"""Recorded conversations from JSON or JSON Lines, gzipped or not, read one at a time.

A record is a whole conversation, or a span of a trace, as LangSmith and Langfuse export them. Each
model call repeats the history before it, so a trace counts by its longest call, and only if no
other trace goes on from there.
"""

import gzip
import io
import json
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from frugal.errors import FrugalError
from frugal.messages import Message, text_of, to_json
from frugal.replay.formats import conversation_in, first, is_message, nested

MAX_CHARS = 20_000_000  # of one conversation
MAX_RATIO = 250  # of unpacked to packed size; logs come to about 10
CHUNK = 1 << 18
MODEL_CALLS = "llm", "chat_model", "generation"
CHILDREN = "child_runs", "runs", "observations", "traces", "data", "post", "patch"
SPAN_KEYS = {"run_type", "traceId", "trace_id", "observations"}
THREAD_KEYS = "thread_id", "session_id", "sessionId", "conversation_id"
_GAP = re.compile(r"[\s,\ufeff]*")
_NEXT_RECORD = re.compile(r"[^\n]*+(?:\s*\n(?=[{\[])|\s*\Z)")
_decode = json.JSONDecoder().raw_decode

Bad = Callable[[str], None]  # is told of each line that is passed over


class Conversation(NamedTuple):
    id: Any
    messages: list[Message]
    tools: list[dict[str, Any]]


def read(file: io.BufferedReader, bad: Bad) -> Iterator[Conversation]:
    if file.peek(4)[:4] == b"PAR1":
        raise FrugalError("The log is a Parquet file. Export it as JSON Lines.")
    try:
        with tempfile.TemporaryFile() as spool:
            records = _Records(spool, bad)
            for number, (line, value) in enumerate(_Values(file, bad), 1):
                try:
                    to_json(value)  # it refuses half a surrogate pair, and deep nesting
                    yield from records.add(value, number, line)
                except TypeError as error:
                    bad(f"line {line}: {error}")
            yield from records.held()
    except UnicodeError:
        raise FrugalError("The log is not Unicode text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise FrugalError(f"Cannot read the log to its end: {error}.") from None


class _Records:
    """Calls come in any order, so they wait in `spool`, a temporary file, until the log ends."""

    def __init__(self, spool: IO[bytes], bad: Bad) -> None:
        self._spool, self._bad = spool, bad
        self._continued: set[int] = set()  # hashes of the histories that a later call repeats
        # By trace: whether its best span is a model call, its length, and its place in the spool.
        self._best: dict[Any, tuple[bool, int, int]] = {}
        self._halves: dict[Any, dict[str, Any]] = {}  # runs of which only one row has come

    def add(self, value: Any, number: int, line: int, thread: Any = None) -> Iterator[Conversation]:
        """Yields the record if it is a whole conversation."""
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
            yield from self.add(child, number, line, thread)
        kind = str(first(record, "run_type", "type")).lower()
        is_span = bool(lists and record.keys() & SPAN_KEYS)
        # Another span stands in for the model calls, if the export has none and it has messages.
        is_call = kind in MODEL_CALLS or not is_span
        if kind == "tool" or (children and not is_span):
            return
        try:
            found = Conversation(thread or record.get("id", number), *conversation_in(record))
        except ValueError as error:
            return self._bad(f"line {line}: {error}") if is_call else None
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


def _thread(record: dict[str, Any]) -> Any:
    """LangSmith's own `session_id` names the project, so its threads are in the metadata only."""
    places = (
        nested(record, "extra", "metadata"),
        nested(record, "metadata"),
        nested(record, "trace"),
    )
    found = (first(each, *THREAD_KEYS) for each in (*places, "run_type" in record or record))
    return next(filter(None, found), None)


class _Values:
    """Each value at the top of a file, or in a list there that is not a list of messages, with its
    line. A window on the text moves forward, and widens until it holds a whole value."""

    def __init__(self, file: io.BufferedReader, bad: Bad) -> None:
        raw = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        self.stream = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
        self.file, self.bad, self.is_in_list = file, bad, False
        self.text, self.at, self.line, self.total = "", 0, 1, 0

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        while True:
            self._advance(self._after_gap(self.at))
            try:
                if self._is_at_edge_of_list():
                    self.is_in_list = not self.is_in_list
                    end = self.at + 1
                else:
                    value, end = _decode(self.text, self.at)
                    yield self.line, value
                self._advance(end)
            except (ValueError, RecursionError) as error:
                where = getattr(error, "pos", self.at)
                line = self.line + self.text.count("\n", self.at, where)
                # With no whole line after the fault, the value may only be longer than the window.
                if self.text.count("\n", where) < 2 and self._widen():
                    continue
                if self.at == len(self.text):
                    break
                cause = getattr(error, "msg", "nested too deeply, or a number is too long")
                if self.is_in_list or not (rest := _NEXT_RECORD.match(self.text, self.at)):
                    raise FrugalError(f"line {line}: not valid JSON: {cause}.") from None
                self.bad(f"line {self.line}: not valid JSON: {cause}")
                self._advance(rest.end())
        if self.is_in_list:
            self.bad(f"line {self.line}: the file ends before its list does")

    def _is_at_edge_of_list(self) -> bool:
        if not self.text.startswith("]" if self.is_in_list else "[", self.at):
            return False
        start = self._after_gap(self.at + 1)
        has_no_first = self.is_in_list or self.text.startswith("]", start)
        return has_no_first or not is_message(_decode(self.text, start)[0])

    def _after_gap(self, at: int) -> int:
        return gap.end() if (gap := _GAP.match(self.text, at)) else at

    def _advance(self, to: int) -> None:
        self.line, self.at = self.line + self.text.count("\n", self.at, to), to

    def _widen(self) -> bool:
        if (held := len(self.text) - self.at) > MAX_CHARS:
            size = f"this conversation is over {MAX_CHARS:,} characters"
            raise FrugalError(f"line {self.line}: {size}. Remove it or split it.")
        more = self.stream.read(min(max(CHUNK, held), MAX_CHARS + 1 - held))
        self.text, self.at, self.total = self.text[self.at :] + more, 0, self.total + len(more)
        is_measurable = self.total > MAX_CHARS // 10 and self.file.seekable()
        if is_measurable and self.total > MAX_RATIO * self.file.tell():
            cure = "If it is sound, gunzip it."
            raise FrugalError(f"The log unpacks to over {MAX_RATIO} times its size. {cure}")
        return bool(more)
