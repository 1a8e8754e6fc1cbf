"""The `recall` tool: whatever the view left out, read back from the transcript."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from frugal.context import tables
from frugal.context.terms import searchable, terms
from frugal.errors import ToolError
from frugal.messages import Message, tool_schema, words_of

_NUMBERS = {name: {"type": "integer"} for name in ("id", "row", "offset")}
RECALL_SCHEMA = tool_schema(
    "recall", "Search or read omitted history.", {"query": {"type": "string"}, **_NUMBERS}
)
PAGE_ROWS = 10
PAGE_CHARS = 3000
EXCERPT_CHARS = 240
MAX_TERMS = 24
LEAST_STEM = 4  # characters


def recall(transcript: Sequence[Message], /, **arguments: Any) -> str:
    """Search with `query`, or read message `id` from a `row` or a character `offset`. A message
    marked `hidden` keeps its id, and is neither found nor read."""
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    query = str(given.pop("query", ""))
    for name, value in given.items():
        if name not in _NUMBERS or not re.fullmatch("[0-9]{1,12}", str(value)):
            raise ToolError("Give a query, or whole numbers for id and row or offset.")
    row, offset = int(given.get("row", 0)), int(given.get("offset", 0))
    at = int(given.get("id", -1))
    if query.strip() and at <= 0:  # models fill in a zero for what they do not mean
        return _search(transcript, query, max(row, 1))
    if not 0 <= at < len(transcript):
        raise ToolError(f"Give a query, or an id from 0 to {len(transcript) - 1}.")
    if transcript[at].get("hidden"):
        raise ToolError(f"Message {at} is no longer part of this conversation.")
    text = words_of(transcript[at])
    if transcript[at]["role"] == "tool":
        value = tables.parse(text)
        if row and not offset:
            if rows := tables.page(value, at, row, PAGE_ROWS):
                return rows
            if row > 1:
                raise ToolError(f"Message {at} has no row {row}.")
        text = tables.write(value) or text
    if query.strip() and not offset:
        offset = max(_position(text, [searchable(query), *_words(query)]) - EXCERPT_CHARS, 0)
    if offset and offset >= len(text):
        raise ToolError(f"Message {at} has only {len(text)} characters.")
    end = offset + PAGE_CHARS
    more = f"\n[cut; the rest: recall(id={at},offset={end})]" if end < len(text) else ""
    return f"[message {at}, {transcript[at]['role']}]\n{text[offset:end]}{more}"


def _search(transcript: Sequence[Message], query: str, first: int) -> str:
    """Rare words count for most; among equals, the latest message comes first."""
    texts, words = dict(_searched(transcript)), _words(query)
    plain = {at: searchable(text) for at, text in texts.items()}
    holders = {word: [at for at, text in plain.items() if word in text] for word in words}
    rarest_first, scores = sorted(words, key=lambda word: len(holders[word])), Counter[int]()
    for word, places in holders.items():
        scores.update({at: math.log(1 + len(texts) / len(places)) * words[word] for at in places})
    hits = sorted(scores, key=lambda at: (-scores[at], -at))
    lines = []
    for at in hits[first - 1 : first - 1 + PAGE_ROWS]:
        text = tables.shrink(texts[at]) if transcript[at]["role"] == "tool" else texts[at]
        start = max(_position(text, rarest_first) - EXCERPT_CHARS // 3, 0)
        excerpt = " ".join(text[start : start + EXCERPT_CHARS].split())
        ending = "…" if start + EXCERPT_CHARS < len(text) else ""
        lines.append(f"[id {at}, {transcript[at]['role']}] {'…' * bool(start)}{excerpt}{ending}")
    if (left := len(hits) - first + 1 - PAGE_ROWS) > 0:
        lines.append(f"[{left} more: repeat the query with row={first + PAGE_ROWS}]")
    return "\n".join(lines) or "Nothing found. Try other words."


def _words(query: str) -> dict[str, float]:
    """What to look for, with its weight. A word's stem counts for less than the word, so
    "allergy" finds "allergic" and ranks it second."""
    words = dict.fromkeys(terms(query)[:MAX_TERMS] or [searchable(query.strip())], 1.0)
    for word in list(filter(str.isalpha, words)):
        for ending in 1, 3:
            words.setdefault(word[: max(LEAST_STEM, len(word) - ending)], 0.3)
    return words


def _searched(transcript: Sequence[Message]) -> Iterator[tuple[int, str]]:
    """Each message's position and text. Earlier searches would only find themselves."""
    searches: set[str] = set()
    for at, message in enumerate(transcript):
        if calls := message.get("tool_calls"):
            searches = {call["id"] for call in calls if call["function"]["name"] == "recall"}
            if len(searches) == len(calls):
                continue
        if not message.get("hidden") and message.get("tool_call_id") not in searches:
            text = words_of(message)
            yield at, tables.shrink(text) if "\\u" in text else text  # JSON may escape its letters


def _position(text: str, words: Sequence[str]) -> int:
    """The offset, in the text as written, of the first of `words` that it holds; else 0."""
    plain = searchable(text)
    found = next((plain.find(word) for word in words if word in plain), 0)
    if text.isascii():
        return found
    return bisect_right(list(accumulate(len(searchable(each)) for each in text)), found)
