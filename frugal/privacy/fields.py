"""The texts in a tool's result or arguments, each with the names of the fields that hold it."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from frugal.messages import to_json

Change = Callable[[str, str], str]  # takes a path such as "orders.order_id", and the text there


def changed(text: str, change: Change) -> str:
    """JSON is changed value by value, so that it stays valid. Any other text is changed whole."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            new = _changed(old := orjson.loads(text), change, "")
            return text if new == old else to_json(new)
    return change("", text)


def _changed(value: Any, change: Change, path: str) -> Any:
    if isinstance(value, list):
        return [_changed(each, change, path) for each in value]
    if isinstance(value, dict):
        return {
            change(path, key): _changed(each, change, f"{path}.{_snake_case(key)}")
            for key, each in value.items()
        }
    new = change(path, str(value)) if isinstance(value, str | int) else str(value)
    return value if new == str(value) else new


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name).lower()
