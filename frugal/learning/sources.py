"""The values in a message that could be a tool's argument, each with its source.

A source says where such values are found, and never holds one: `customer: code of 8` is such a
code in the customer's message, and `get_booking: *.#3f` is a nested field of that tool's result.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple
from zlib import crc32

import orjson

CUSTOMER = "customer"
NAME = "name"  # any capitalised word
LONGEST_MESSAGE = 2_000  # characters of the customer's that are read
LONGEST_JSON = 200_000  # characters; of a longer result only the start is read, as words
LONGEST_VALUE = 80
MOST_ROWS = 60  # of one list, or keys of one object
SHORTEST_LABEL = 4  # bytes, so two Chinese characters are enough
LEAST_MAP = 4  # an object with so many ids of one shape is a map, and its keys are data

# Chinese and Japanese put no spaces around a code, so their characters end a word.
_WORD = re.compile(r"[^\W\u2e80-\uffff]+(?:[-.@+/:'’][^\W\u2e80-\uffff]+)*|\S")


class Value(NamedTuple):
    value: str | int
    labels: tuple[str, ...] = ()  # in a row of a list: the row's words, such as its title


Found = dict[str, list[Value]]  # a message's values, by source


def shape(word: str) -> str:
    """What kind of word it is, or nothing for an ordinary one. Codes have a fixed length."""
    if word.isalpha() and word == word.lower():
        return ""
    marks = "".join(sorted({each for each in word if not each.isalnum()}))
    marks = marks and f" with {marks}"
    has_digits = any(map(str.isdigit, word))
    if "@" in word[1:]:
        return "email"
    if word.isupper():
        return f"code of {len(word)}{marks}"
    if has_digits:
        return f"number of {len(word)}{marks}" if word.upper() == word else f"handle{marks}"
    return f"{NAME}{marks}" if word[:1].isupper() else ""


@lru_cache(maxsize=512)  # each step of a turn goes over the same recent messages again
def in_words(text: str, author: str = CUSTOMER) -> Found:
    """Codes, numbers, addresses and capitalised words. Neighbours of one shape, such as a first
    and a last name, are told apart by their place, and are also a value together."""
    found: Found = defaultdict(list)
    for kind, group in groupby(_WORD.findall(text[:LONGEST_MESSAGE]), shape):
        words = [word for word in group if kind and len(word) <= LONGEST_VALUE]
        is_full_name = kind == NAME and len(words) > 1
        if is_full_name:
            found[f"{author}: full {NAME}"].append(Value(" ".join(words)))
        for place, word in enumerate(words, 1):
            source = f"{NAME} {place} of {len(words)}" if is_full_name else kind
            found[f"{author}: {source}"].append(Value(word))
    return found


@lru_cache(maxsize=128)
def in_result(tool: str, text: str) -> Found:
    """The fields of a JSON result, or the codes in any other."""
    found: Found = defaultdict(list)

    def walk(node: Any, above: str, field: str, labels: tuple[str, ...], *, is_row: bool) -> None:
        if type(node) is int or (type(node) is str and 0 < len(node) <= LONGEST_VALUE):
            found[above + field].append(Value(node, labels))
        elif isinstance(node, list):
            for item in node[:MOST_ROWS]:
                walk(item, above, field, (), is_row=True)
        elif isinstance(node, dict):
            texts = [v for v in node.values() if type(v) is str and len(v) <= LONGEST_VALUE]
            is_map = len(texts) == len(node) >= LEAST_MAP and _are_ids(texts)
            labels = _labels(texts) if is_row else ()
            above += "" if field == "result" else "*."
            for key in list(node)[:MOST_ROWS]:
                field, labels = ("*", _labels([key])) if is_map else (field_mark(key), labels)
                walk(node[key], above, field, labels, is_row=False)

    with suppress(orjson.JSONDecodeError, RecursionError):
        walk(orjson.loads(text), f"{tool}: ", "result", (), is_row=False)
        return found
    return in_words(text, tool)


@lru_cache(maxsize=1024)
def field_mark(key: str) -> str:
    """Any key may be data, such as an id or a person's name, so none is kept. One byte of
    checksum tells a result's fields apart, and cannot give a key away."""
    return "*" if re.search(r"[\d@]", key) else f"#{crc32(key.encode()) % 256:02x}"


def _labels(texts: list[str]) -> tuple[str, ...]:
    words = (word for text in texts for word in text.casefold().split())
    return tuple(word for word in words if word.isalpha() and len(word.encode()) >= SHORTEST_LABEL)


def _are_ids(texts: list[str]) -> bool:
    return all(re.search(r"\d", text) for text in texts) and len(set(map(shape, texts))) == 1
