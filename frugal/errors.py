"""The errors that are meant to be read."""

from typing import Any


class FrugalError(Exception):
    """For the operator: one line that names the cause and the cure."""


class ToolError(Exception):
    """For the model and the customer: a tool refuses, and the message says why."""


class BadCall(ToolError):
    """The call itself is wrong: no such tool, or arguments that do not fit."""


class NotSent(ToolError):
    """The tool's server cannot be reached, so nothing was done and a later call may work."""


class MayHaveRun(ToolError):
    """The call was sent, and an error came back. A tool can pay and then fail, so unlike any other
    ToolError, this is no proof that nothing was done."""


def first_fault(error: Any) -> str:
    """Where a pydantic `ValidationError` first went wrong, and why."""
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))
    return f"{where}: {first['msg']}" if where else str(first["msg"])
