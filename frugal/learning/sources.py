"""The values in a message that could be a tool's argument, each with its source.

A source says where such values are found, and never holds one: `customer: code of 8` is such a
code in the customer's message, and `get_booking: *.#3f` is a nested field of that tool's result.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple
from zlib import crc32

import orjson

CUSTOMER = "customer"
NAME = "name"  # any capitalised word
LONGEST_MESSAGE = 2_000  # characters of the customer's that are read
LONGEST_JSON = 200_000  # characters; of a longer result only the start is read, as words
LONGEST_VALUE = 80
MOST_VALUES = 1_000  # of one result
SHORTEST_LABEL = 4  # bytes, so two Chinese characters are enough
LEAST_MAP = 4  # an object with so many ids of one shape is a map, and its keys are data

# Chinese and Japanese put no spaces around a code, so their characters end a word.
_WORD = re.compile(r"[^\W\u2e80-\uffff]+(?:[-.@+/:'’][^\W\u2e80-\uffff]+)*|\S")


class Value(NamedTuple):
    source: str
    value: str | int
    labels: tuple[str, ...] = ()  # in a row of a list: the row's words, such as its title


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
def in_words(text: str) -> tuple[Value, ...]:
    """Codes, numbers, addresses and capitalised words. Neighbours of one shape, such as a first
    and a last name, are told apart by their place, and are also a value together."""
    found = []
    for kind, group in groupby(_WORD.findall(text[:LONGEST_MESSAGE]), shape):
        words = [word for word in group if kind and len(word) <= LONGEST_VALUE]
        if kind == NAME and len(words) > 1:
            found.append(Value(f"{CUSTOMER}: full {NAME}", " ".join(words)))
            found += [
                Value(f"{CUSTOMER}: {NAME} {place} of {len(words)}", word)
                for place, word in enumerate(words, 1)
            ]
        else:
            found += [Value(f"{CUSTOMER}: {kind}", word) for word in words]
    return tuple(found)


@lru_cache(maxsize=128)
def in_result(tool: str, text: str) -> tuple[Value, ...]:
    """The fields of a JSON result, or the codes in any other."""
    with suppress(orjson.JSONDecodeError, RecursionError):
        return tuple(islice(_fields(orjson.loads(text), f"{tool}: ", "result"), MOST_VALUES))
    return tuple(
        Value(each.source.replace(CUSTOMER, tool, 1), each.value) for each in in_words(text)
    )


def field_mark(key: str) -> str:
    """Any key may be data, such as an id or a person's name, so none is kept. One byte of
    checksum tells a result's fields apart, and cannot give a key away."""
    return "*" if re.search(r"[\d@]", key) else f"#{crc32(key.encode()) % 256:02x}"


def _fields(
    node: Any, above: str, source: str, labels: tuple[str, ...] = (), *, is_row: bool = False
) -> Iterator[Value]:
    if isinstance(node, list):
        for item in node:
            yield from _fields(item, above, source, is_row=True)
    elif isinstance(node, dict):
        texts = [each for each in node.values() if type(each) is str and len(each) <= LONGEST_VALUE]
        is_map = len(texts) == len(node) >= LEAST_MAP and _are_ids(texts)
        labels = _labels(texts) if is_row else ()
        above += "" if source == "result" else "*."
        for key, child in node.items():
            field = "*" if is_map else field_mark(key)
            yield from _fields(child, above, field, _labels([key]) if is_map else labels)
    elif type(node) is int or (type(node) is str and 0 < len(node) <= LONGEST_VALUE):
        yield Value(above + source, node, labels)


def _labels(texts: list[str]) -> tuple[str, ...]:
    words = (word for text in texts for word in text.casefold().split())
    return tuple(word for word in words if word.isalpha() and len(word.encode()) >= SHORTEST_LABEL)


def _are_ids(texts: list[str]) -> bool:
    return all(re.search(r"\d", text) for text in texts) and len(set(map(shape, texts))) == 1
