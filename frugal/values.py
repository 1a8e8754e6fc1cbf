"""Reading a tool's arguments and results, which may be data or text."""

import re
from collections.abc import Iterator
from typing import Any

from frugal.messages import to_json

# A value of a result that reports a failure, written as `path=JSON`. Rows of a list are left out,
# since an order's history may hold a payment that failed long ago.
_FAILURE = re.compile(
    r"""(?ix)
      ([a-z_]+\.)* ((success|ok)=false | status="error")
    | status="fail(ed|ure)"
    | errors?(\.[^=]*)?=(?!null$|false$|0$|""$)
    """
)


def listed(value: Any) -> list[Any]:
    """For a field that may hold a list, one value or none."""
    return value if isinstance(value, list) else [] if value is None else [value]


def value_at(data: Any, path: str) -> Any:
    """`price.amount` is that key, or else `amount` inside `price`. None if it is not there."""
    if not isinstance(data, dict):
        return None
    first, _, rest = path.partition(".")
    return data[path] if path in data else value_at(data.get(first), rest)


def leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each plain value inside JSON data, with the keys and indexes that lead to it."""
    if isinstance(value, dict | list | tuple):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, step))
    else:
        yield path, value


def states_failure(result: Any) -> bool:
    """Many servers report a refusal as an ordinary result. False is no proof of success."""
    if isinstance(result, str):
        return re.match(r"(?i)\W*error\b", result) is not None
    lines = (f"{'.'.join(map(str, path))}={to_json(value)}" for path, value in leaves(result))
    return any(map(_FAILURE.match, lines))
