"""Token counts: exact with tiktoken's o200k_base once it is loaded, and estimated until then."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from frugal.messages import Message, text_of

WAIT_SECONDS = 3.0
MESSAGE_TOKENS = 4  # the role and its delimiters
IMAGE_TOKENS = 800
SLICE = 8192  # tiktoken is slow on one endless word
SLICES = 32  # a longer text is sampled

# One match is about one token of o200k_base.
_PIECE = re.compile(
    r" ?[A-Z]?[a-z]{1,9}| ?[A-Z]{1,3}|[0-9]{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n*|\s{1,16}"
    r"| ?[\u0080-\u1fff]{1,2}|."
)

_encode: Callable[[str], list[int]] | None = None


def is_exact() -> bool:
    return _encode is not None


def load() -> bool:
    """Get the vocabulary. A firewall may leave its download hanging, so only the first call waits
    for it, and for at most WAIT_SECONDS."""
    _fetch_once()
    return is_exact()


@cache
def _fetch_once() -> None:
    def fetch() -> None:
        global _encode
        with suppress(Exception):  # whatever went wrong, the estimate serves
            import tiktoken

            _encode = tiktoken.get_encoding("o200k_base").encode_ordinary

    worker = threading.Thread(target=fetch, daemon=True)
    worker.start()
    worker.join(WAIT_SECONDS)


def estimate(text: str) -> int:
    return _PIECE.subn("", text)[1]


def count(text: str) -> int:
    if len(text) <= SLICE:
        return _count(text, _encode)
    step = max(SLICE, len(text) // SLICES)
    slices = [text[at : at + SLICE] for at in range(0, len(text), step)]
    return sum(map(count, slices)) * len(text) // sum(map(len, slices))


@lru_cache(maxsize=2048)  # each request repeats the messages and the tools of the one before
def _count(text: str, encode: Callable[[str], list[int]] | None) -> int:
    return len(encode(text)) if encode else estimate(text)


def media_blocks(message: Message) -> int:
    """How many of its content blocks are not text."""
    content = message.get("content")
    blocks = content if isinstance(content, list) else ()
    return sum(isinstance(block, dict) and "text" not in block for block in blocks)


def message_tokens(message: Message) -> int:
    total = MESSAGE_TOKENS + count(text_of(message)) + IMAGE_TOKENS * media_blocks(message)
    for call in message.get("tool_calls") or ():
        function = call["function"]
        total += MESSAGE_TOKENS + count(f"{function['name']} {function.get('arguments') or ''}")
    if reasoning := message.get("reasoning_content"):
        total += count(str(reasoning))
    return total


def schema_tokens(tools: Iterable[Mapping[str, Any]]) -> int:
    """Providers show a model its tools as type declarations, which are shorter than their JSON."""
    total = 0
    for tool in tools:
        function = tool.get("function", tool)
        head = f"// {function.get('description', '')}\ntype {function.get('name')}"
        total += count(f"{head} = {_declared(function.get('parameters'))};")
    return total


def _declared(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    named = {**schema.get("properties", {}), **schema.get("$defs", {})}
    parts = [schema.get("description"), schema.get("enum") or schema.get("type")]
    parts += map(_declared, [schema.get("items"), *schema.get("anyOf", ())])
    parts += (f"{name}: {_declared(each)}," for name, each in named.items())
    return " ".join(str(part) for part in parts if part)


def prefix(text: str, most: int) -> str:
    """As much of the start of `text` as fits in `most` tokens, or a little less."""
    text = text[: max(most, 0) * 8]
    while text and (size := count(text)) > most:
        text = text[: len(text) * most // size]
    return text
