"""Whether a turn did what its case says. Each check gives a line for each thing that failed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from frugal.actions.records import as_json
from frugal.errors import FrugalError, ToolError
from frugal.evals.cases import Call, Case, Read, Turn
from frugal.messages import Message, to_json
from frugal.session import Session
from frugal.text import normalise
from frugal.tools.tool import Tool

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


def says(text: str, value: str) -> bool:
    """Whatever the case, width or spacing. A number must be whole: 99 is not in 199 or 99.5."""
    text, value = (_THOUSANDS.sub("", normalise(each)) for each in (text, value))
    before = r"(?<!\d)(?<!\d\.)" * value[:1].isdigit()
    after = r"(?!\d|\.0*[1-9])" * value[-1:].isdigit()
    return bool(re.search(before + re.escape(value) + after, text))


def matches(wanted: Any, found: Any) -> bool:
    """An object may have more keys, and a list more items. 30, 30.0 and "30" are the same."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(matches(v, found.get(k)) for k, v in wanted.items())
    if isinstance(wanted, list):
        if not isinstance(found, list) or (found and not wanted):
            return False
        return all(any(matches(each, item) for item in found) for each in wanted)
    if not (isinstance(wanted, str) and isinstance(found, str)):  # "007" and "7" are two ids
        with suppress(ArithmeticError):
            return Decimal(str(wanted)) == Decimal(str(found))
    return found is not None and normalise(str(wanted)) == normalise(str(found))


def calls_in(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Those that code made for the model are included."""
    called = (call["function"] for each in messages for call in each.get("tool_calls") or ())
    return [{"tool": f["name"], "arguments": as_json(f["arguments"] or "{}")} for f in called]


def check_calls(turn: Turn, messages: Sequence[Message]) -> Iterator[str]:
    made = calls_in(messages)

    def was_made(call: Call) -> bool:
        return any(matches(call.model_dump(exclude_defaults=True), each) for each in made)

    listed = ", ".join(_shown(**each) for each in made) or "none"
    for call in turn.calls:
        if not was_made(call):
            yield f"no call to {_shown(call.tool, call.arguments)}; the calls were: {listed}"
    for call in filter(was_made, turn.no_calls):
        yield f"{_shown(call.tool, call.arguments)} was called"


def check_reply(turn: Turn, reply: str) -> Iterator[str]:
    for choices in turn.reply_has:
        if not any(says(reply, each) for each in choices):
            yield f"the reply lacks {' or '.join(map(repr, choices))}: {reply!r}"
    for value in turn.reply_lacks:
        if says(reply, value):
            yield f"the reply has {value!r}: {reply!r}"


async def check_data(read: Read, session: Session) -> list[str]:
    try:
        found = as_json(await session.tools[read.tool].run(session, read.arguments))
    except ToolError as refusal:
        found = {"error": str(refusal)}
    text = found if isinstance(found, str) else to_json(found)
    has_it = says(text, read.has) if isinstance(read.has, str) else matches(read.has, found)
    # "No order 1003" has the text "1003", so an error counts only where the case expects one.
    if has_it and (_is_error(read.has) or not _is_error(found)):
        return []
    return [f"{_shown(read.tool, read.arguments)} lacks {to_json(read.has)}: {text}"]


def check_names(case: Case, tools: Mapping[str, Tool]) -> None:
    """Refuses a misspelt tool or argument, which under `no_calls` would pass for ever."""
    calls = [call for turn in case.turn for call in (*turn.calls, *turn.no_calls, *turn.data)]
    for call in *calls, *(Call(tool=name) for name in case.results):
        if not (tool := tools.get(call.tool)):
            fault = f"there is no tool {call.tool!r}. There are: {', '.join(tools)}"
        elif unknown := next(_unknown(call.arguments, tool.schema["function"]["parameters"]), ""):
            fault = f"{call.tool} has no argument {unknown!r}"
        elif isinstance(call, Read) and not tool.read_only:
            fault = f"`data` needs a read-only tool, not {call.tool}"
        else:
            continue
        raise FrugalError(f"Case {case.name!r}: {fault}.")


def _unknown(given: Any, schema: dict[str, Any]) -> Iterator[str]:
    """The keys, at any depth, that the schema does not list."""
    if isinstance(given, list):
        for item in given:
            yield from _unknown(item, schema.get("items", {}))
    elif isinstance(given, dict) and (known := schema.get("properties")) is not None:
        for name, value in given.items():
            yield from _unknown(value, known[name]) if name in known else [name]


def _is_error(result: Any) -> bool:
    return isinstance(result, dict) and bool(result.get("error"))


def _shown(tool: str, arguments: Any) -> str:
    return f"{tool} {to_json(arguments)}" if arguments else tool
