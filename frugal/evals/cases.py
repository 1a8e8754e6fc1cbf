"""A case is a short conversation, with what must hold after each turn. A TOML file lists some."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from frugal.errors import FrugalError
from frugal.locales import read_toml
from frugal.settings import SAMPLE_SHOP
from frugal.settings.base import Config

_PLAINER = {"extra_forbidden": "no such key", "string_pattern_mismatch": "it is empty"}

T = TypeVar("T")
# One item needs no brackets.
Some = Annotated[list[T], BeforeValidator(lambda given: given if type(given) is list else [given])]
Text = Annotated[str, Field(pattern=r"\S")]


class Call(Config, coerce_numbers_to_str=True):
    tool: Text
    arguments: dict[str, Any] = {}  # a call may have others too

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"tool": given} if isinstance(given, str) else given


class Read(Call):
    """A read-only tool, called after the turn to see the state of the data."""

    has: Annotated[dict[str, Any], Field(min_length=1)] | list[Any] | Text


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
