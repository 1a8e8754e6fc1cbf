"""Reading a tool's arguments and results, which may be data or text."""

from typing import Any

import orjson

from frugal.messages import to_json


def parsed(result: Any) -> Any:
    """As plain JSON data. Text that is not JSON stays text."""
    try:
        return orjson.loads(result if isinstance(result, str) else to_json(result))
    except orjson.JSONDecodeError:
        return result


def value_at(data: Any, path: str) -> Any:
    """`price.amount` is that key, or else `amount` inside `price`. None if it is not there."""
    if not isinstance(data, dict):
        return None
    first, _, rest = path.partition(".")
    return data[path] if path in data else value_at(data.get(first), rest)
