"""The base of every settings object."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from frugal.errors import FrugalError, first_fault

Shape = TypeVar("Shape", bound=BaseModel)


class Config(BaseModel):
    # A misspelt key must fail rather than leave a default in force. Errors may not echo secrets.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def validated(shape: type[Shape], values: object, where: str, cure: str = "") -> Shape:
    """An error names the key that is wrong, after `where`."""
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        raise FrugalError(f"{where}{first_fault(error)}. {cure}".strip()) from None


def toml_in(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, OSError, RecursionError) as error:
        raise FrugalError(f"Cannot read {path} as UTF-8 TOML: {error}.") from None


def read_toml(path: Path, shape: type[Shape]) -> Shape:
    return validated(shape, toml_in(path), f"{path}: ")
