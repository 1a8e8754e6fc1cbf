"""The record that an action is about, for a tool whose plan gives none.

It is what the read-only tools return for the action's arguments. Making those reads again tells
whether the record has changed, with no knowledge of the tools.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from typing_extensions import TypedDict

from frugal.messages import Message, parsed, results_in, text_of
from frugal.session import Session
from frugal.tools.tool import Tool
from frugal.values import leaves

MOST_SOURCES = 3
CLOCK_TICK_SECONDS = 1.1
_NAMES_A_RECORD = re.compile(r"(id|number|code|ref|reference)$", re.IGNORECASE)
_ONE_WORD = re.compile(r"[!-~]+")

Record = dict[str, Any]  # each read's result, under a label such as `get_booking(B1)`


class Source(TypedDict):
    tool: str
    arguments: dict[str, Any]
    key: str | None  # if set, only the part of the result that holds this value


def as_json(value: Any) -> Any:
    """As it would come back from the database. A string that holds JSON data is read."""
    is_text = isinstance(value, str) and not value.lstrip().startswith(("{", "["))
    return value if is_text else parsed(value)


def reads_in(messages: Sequence[Message], tools: Mapping[str, Tool]) -> list[tuple[Source, Any]]:
    """The thread's different reads that succeeded, newest first, each with its result."""
    found: dict[str, tuple[Source, Any]] = {}
    for call, result in reversed(list(results_in(messages))):
        has_failed = result["meta"].get("failed") or result["meta"].get("abandoned")
        if call.tool in tools and call.tool != "recall" and not has_failed:
            source = Source(tool=call.tool, arguments=call.arguments, key=None)
            found.setdefault(label(source), (source, as_json(text_of(result))))
    return list(found.values())


def find(
    messages: Sequence[Message], tools: Mapping[str, Tool], arguments: Mapping[str, Any]
) -> list[Source]:
    """The thread's reads that were made with the action's own arguments. For an identifier that
    none of those covers, the part of the latest result that holds it, such as a row of a list."""
    reads, wanted = reads_in(messages, tools), _values(arguments)
    found = [
        source
        for source, _ in reads
        if (given := _values(source["arguments"])) <= wanted and (given or not arguments)
    ]
    covered = {value for source in found for value in _values(source["arguments"])}
    for key in _keys(arguments):
        holders = (source | {"key": key} for source, result in reads if row_of(result, key))
        found += [] if key in covered else islice(holders, 1)
    return found[:MOST_SOURCES]


def unmade_reads(
    found: Sequence[Source], tools: Mapping[str, Tool], arguments: Mapping[str, Any]
) -> list[Source]:
    """If the model never read what it acts on, the reads that may show it: those whose parameters
    the action has too, and then the customer's lists."""
    key = next(iter(_keys(arguments)), None)
    if not key or any(key in (each["key"], *_values(each["arguments"])) for each in found):
        return []
    direct, lists = [], []
    for name, tool in tools.items():
        given = {each: _argument_for(name, each, arguments) for each in tool.required}
        if key in _values(given) and None not in given.values():
            direct.append(Source(tool=name, arguments=given, key=None))
        elif not tool.required and tool.personal and not tool.is_unbound:
            lists.append(Source(tool=name, arguments={}, key=key))
    return [*direct, *lists][:MOST_SOURCES]


def _argument_for(tool: str, parameter: str, arguments: Mapping[str, Any]) -> Any:
    """`get_booking(id)` takes the `booking_id` or `bookingId` of `cancel_booking`."""
    wanted = "".join(filter(str.isalnum, f"{tool}{parameter}")).lower()
    alike = (v for name, v in arguments.items() if wanted.endswith(name.replace("_", "").lower()))
    return arguments.get(parameter, next(alike, None))


def _keys(arguments: Mapping[str, Any]) -> list[str]:
    """The values that name a record. With no such name, tools take it as their first argument."""
    names = [name for name in arguments if _NAMES_A_RECORD.search(name)] or [*arguments][:1]
    return [key for name in names for key in _values({name: arguments[name]})]


def identifiers(arguments: Mapping[str, Any], amount: str | None) -> set[str]:
    """The values that are codes, dates or numbers, other than the amount."""
    return {
        text
        for path, value in leaves(dict(arguments))
        if _ONE_WORD.fullmatch(text := str(value))
        and (_NAMES_A_RECORD.search(str(path[-1])) or text.isupper() or re.search(r"\d", text))
        and (amount is None or as_number(value) != Decimal(amount))
    }


def as_number(value: Any) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() and number.adjusted() < 20 else None


def row_of(result: Any, key: str) -> Any:
    """The first object that has `key` as a value, or the first line of a text that names it."""
    if isinstance(result, str):
        word = re.compile(rf"(?<!\w){re.escape(key)}(?!\w)", re.ASCII)
        return next(filter(word.search, result.splitlines()), None)
    if isinstance(result, dict):
        if key in _values(result):
            return result
        if key in result:
            return result[key]
        result = list(result.values())
    parts = result if isinstance(result, list) else []
    rows = (row_of(each, key) for each in parts if isinstance(each, dict | list))
    return next((row for row in rows if row is not None), None)


async def read(session: Session, sources: Sequence[Source]) -> Record:
    """The record as it is now."""

    async def one(source: Source) -> Any:
        result = as_json(await session.tools[source["tool"]].run(session, source["arguments"]))
        return row_of(result, source["key"]) if source["key"] else result

    results = await asyncio.gather(*map(one, sources))
    return dict(zip(map(label, sources), results, strict=True))


async def has_changed(session: Session, sources: Sequence[Source], record: Record) -> bool:
    """A field that differs on every read, such as a timestamp or a request id, is no change."""
    now = await read(session, sources)
    if not (changed := _differing({name: record[name] for name in now}, now)):
        return False
    await asyncio.sleep(CLOCK_TICK_SECONDS)
    return bool(changed - _differing(now, await read(session, sources)))


def label(source: Source) -> str:
    given = ", ".join(map(str, source["arguments"].values()))
    return f"{source['tool']}({given}) {source['key'] or ''}".strip()


def _differing(one: Record, other: Record) -> set[tuple[Any, ...]]:
    def words(record: Record) -> set[tuple[tuple[Any, ...], str]]:
        # A result may be one text, with a timestamp in it.
        return {
            ((*path, at), word)
            for path, value in leaves(record)
            for at, word in enumerate(str(value).split())
        }

    return {path for path, _ in words(one) ^ words(other)}


def _values(arguments: Mapping[str, Any]) -> set[str]:
    return {
        str(value) for value in arguments.values() if type(value) in (str, int, float) and value
    }
