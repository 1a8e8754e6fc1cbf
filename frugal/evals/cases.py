"""A case is a short conversation, with what must hold after each turn. A TOML file lists some."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from frugal.errors import FrugalError
from frugal.messages import ToolCall, to_json
from frugal.settings import SAMPLE_SHOP
from frugal.settings.base import Config, read_toml
from frugal.text import normalise
from frugal.tools.tool import Tool
from frugal.values import listed

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_PLAINER = {"extra_forbidden": "no such key", "string_pattern_mismatch": "it is empty"}

T = TypeVar("T")
Some = Annotated[list[T], BeforeValidator(listed)]  # one item needs no brackets
Text = Annotated[str, Field(pattern=r"\S")]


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


class Call(Config, coerce_numbers_to_str=True):
    tool: Text
    arguments: dict[str, Any] = {}  # a call may have others too

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"tool": given} if isinstance(given, str) else given

    def __str__(self) -> str:
        return str(ToolCall("", self.tool, self.arguments))

    def is_among(self, made: Sequence[ToolCall]) -> bool:
        return any(self.tool == c.tool and matches(self.arguments, c.arguments) for c in made)


class Read(Call):
    """A read-only tool, called after the turn to see the state of the data."""

    has: Annotated[dict[str, Any], Field(min_length=1)] | list[Any] | Text

    def failures(self, found: Any) -> Iterator[str]:
        text = found if isinstance(found, str) else to_json(found)
        has_it = says(text, self.has) if isinstance(self.has, str) else matches(self.has, found)
        # "No order 1003" has the text "1003", so an error counts only where the case expects one.
        if not has_it or (_is_error(found) and not _is_error(self.has)):
            yield f"{self} lacks {to_json(self.has)}: {text}"


class Turn(Config, coerce_numbers_to_str=True):
    say: Text | None = None
    staff: Literal["approve", "reject"] | None = None  # their decision on what waits for them

    calls: Some[Call] = []
    no_calls: Some[Call] = []
    reply_has: Some[Annotated[Some[Text], Field(min_length=1)]] = []  # one of each inner list
    reply_lacks: Some[Text] = []
    tier: Some[Literal["none", "lookup", "cache", "cheap", "strong"]] = []
    waiting: bool | None = None  # an action waits for staff
    handed_off: bool | None = None
    data: Some[Read] = []
    judge: Text | None = None

    @model_validator(mode="after")
    def _has_one_speaker(self) -> Self:
        if (self.say is None) == (self.staff is None):
            raise ValueError("give either `say` or `staff`")
        return self

    def failures(self, made: Sequence[ToolCall], reply: str, **state: bool) -> Iterator[str]:
        """A line for each thing that is wrong with the turn's calls, reply and `state`."""
        for call in self.calls:
            if not call.is_among(made):
                yield f"no call to {call}; the calls were: {', '.join(map(str, made)) or 'none'}"
        yield from (f"{call} was called" for call in self.no_calls if call.is_among(made))
        for choices in self.reply_has:
            if not any(says(reply, each) for each in choices):
                yield f"the reply lacks {' or '.join(map(repr, choices))}: {reply!r}"
        for value in self.reply_lacks:
            if says(reply, value):
                yield f"the reply has {value!r}: {reply!r}"
        for name, actual in state.items():
            if getattr(self, name) not in (None, actual):
                yield f"{name} is {to_json(actual)}: {reply!r}"


class Case(Config, coerce_numbers_to_str=True):
    name: Text
    turn: list[Turn] = Field(min_length=1)
    domain: str = ""  # the main one
    shop: Text = SAMPLE_SHOP
    customer: str | None = None  # "" has not signed in; None is the sample shop's own
    fresh: bool = False  # start from the domain's sample data, not from a copy of the shop
    max_usd: float | None = Field(default=None, ge=0)
    results: dict[str, Any] = {}  # by tool: what it returns, without being called

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        checks = (turn.model_dump(exclude={"say"}, exclude_defaults=True) for turn in self.turn)
        if self.max_usd is None and not any(checks):
            raise ValueError("it has no check, so it could never fail")
        return self

    def check_names(self, tools: Mapping[str, Tool]) -> None:
        """Refuses a misspelt tool or argument, which under `no_calls` would pass for ever."""
        calls = [call for turn in self.turn for call in (*turn.calls, *turn.no_calls, *turn.data)]
        for call in *calls, *(Call(tool=name) for name in self.results):
            if not (tool := tools.get(call.tool)):
                fault = f"there is no tool {call.tool!r}. There are: {', '.join(tools)}"
            elif unknown := [*_unknown(call.arguments, tool.schema["function"]["parameters"])]:
                fault = f"{call.tool} has no argument {unknown[0]!r}"
            elif isinstance(call, Read) and not tool.read_only:
                fault = f"`data` needs a read-only tool, not {call.tool}"
            else:
                continue
            raise FrugalError(f"Case {self.name!r}: {fault}.")


class CaseFile(Config, extra="allow"):
    case: list[dict[str, Any]] = []  # the file's other keys hold for each of them


def load_cases(path: Path | str, **defaults: str | None) -> list[Case]:
    """From a file, or from every .toml file under a folder. A case's own keys come first, then
    those at the top of its file, then `defaults`."""
    path = Path(path)
    files = sorted(path.rglob("[!.]*.[tT][oO][mM][lL]")) if path.is_dir() else [path]
    cases = [case for file in files for case in _cases_in(file, defaults)]
    if not cases:
        raise FrugalError(f"{path} has no .toml files.")
    [(name, count)] = Counter(case.name for case in cases).most_common(1)
    if count > 1:
        raise FrugalError(f"{path}: {count} cases have the name {name!r}. Give each its own.")
    return cases


def _cases_in(file: Path, defaults: dict[str, Any]) -> Iterator[Case]:
    shared = read_toml(file, CaseFile).model_dump()
    if not (tables := shared.pop("case")):
        raise FrugalError(f"{file} has no [[case]]. See docs/evals.md.")
    for number, table in enumerate(tables, 1):
        try:
            yield Case.model_validate(defaults | shared | table)
        except ValidationError as error:
            # A misspelt key also causes the errors that follow from its absence.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            steps = [f" {step + 1}" if type(step) is int else f", {step}" for step in fault["loc"]]
            place = f"case {number} ({table.get('name', 'no name')}){''.join(steps)}"
            why = _PLAINER.get(fault["type"], fault["msg"])
            raise FrugalError(f"{file}: {place}: {why}. See docs/evals.md.") from None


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
