"""Recorded conversations from JSON or JSON Lines, gzipped or not, read one at a time."""

import gzip
import io
import json
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from frugal.errors import FrugalError
from frugal.messages import to_json
from frugal.replay.messages import is_message
from frugal.replay.records import Conversation, Records

MAX_CHARS = 20_000_000  # of one conversation
MAX_RATIO = 250  # of unpacked to packed size; logs come to about 10
CHUNK = 1 << 18
_GAP = re.compile(r"[\s,\ufeff]*")
_NEXT_RECORD = re.compile(r"[^\n]*+(?:\s*\n(?=[{\[])|\s*\Z)")
_decode = json.JSONDecoder().raw_decode


def read(file: io.BufferedReader, bad: Callable[[str], None]) -> Iterator[Conversation]:
    """`bad` is told of each line that is passed over."""
    if file.peek(4)[:4] == b"PAR1":
        raise FrugalError("The log is a Parquet file. Export it as JSON Lines.")
    try:
        with tempfile.TemporaryFile() as spool:
            records = Records(spool)
            for number, (line, value) in enumerate(_values(_Text(file), bad), 1):

                def report(error: Exception, line: int = line) -> None:
                    bad(f"line {line}: {error}")

                try:
                    to_json(value)  # it refuses half a surrogate pair, and deep nesting
                    yield from records.add(value, number, report)
                except TypeError as error:
                    report(error)
            yield from records.held()
    except UnicodeError:
        raise FrugalError("The log is not Unicode text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise FrugalError(f"Cannot read the log to its end: {error}.") from None


class _Text:
    """A window on the file, which moves forward and widens until it holds a whole value."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.packed = file if file.peek(2)[:2] == b"\x1f\x8b" else None
        raw = gzip.GzipFile(fileobj=file) if self.packed else file
        self.stream = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
        self.text, self.at, self.line, self.total = "", 0, 1, 0

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def widen(self) -> bool:
        if (held := len(self.text) - self.at) > MAX_CHARS:
            raise FrugalError(
                f"line {self.line}: this conversation is over {MAX_CHARS:,} characters. "
                "Remove it or split it."
            )
        more = self.stream.read(min(max(CHUNK, held), MAX_CHARS + 1 - held))
        self.text, self.at, self.total = self.text[self.at :] + more, 0, self.total + len(more)
        measurable = self.total > MAX_CHARS // 10 and self.packed and self.packed.seekable()
        if measurable and self.packed and self.total > MAX_RATIO * self.packed.tell():
            raise FrugalError(
                f"The log unpacks to over {MAX_RATIO} times its size. If it is sound, gunzip it."
            )
        return bool(more)


def _values(source: _Text, bad: Callable[[str], None]) -> Iterator[tuple[int, Any]]:
    """Each value at the top of the file, or in a list there that is not a list of messages."""
    listed = False
    while True:
        text = source.text
        source.advance(_after_gap(text, source.at))
        at = source.at
        try:
            if listed and text.startswith("]", at):
                listed = False
                source.advance(at + 1)
                continue
            if not listed and text.startswith("[", at):
                start = _after_gap(text, at + 1)
                first = None if text.startswith("]", start) else _decode(text, start)[0]
                if not is_message(first):
                    listed = True
                    source.advance(start)
                    continue
            value, end = _decode(text, at)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "pos", at)
            # With no whole line after the fault, the value may only be longer than the window.
            if text.count("\n", where) < 2 and source.widen():
                continue
            if source.at == len(source.text):
                if listed:
                    bad(f"line {source.line}: the file ends before its list does")
                return
            cause = getattr(error, "msg", "nested too deeply, or a number is too long")
            rest = _NEXT_RECORD.match(source.text, source.at)
            if listed or not rest:
                line = source.line + text.count("\n", at, where)
                raise FrugalError(f"line {line}: not valid JSON: {cause}.") from None
            bad(f"line {source.line}: not valid JSON: {cause}")
            source.advance(rest.end())
        else:
            yield source.line, value
            source.advance(end)


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at
