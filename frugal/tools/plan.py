"""What a risky tool would do, worked out by code before anything is done."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class Plan:
    """What a write would do. A tool's `plan` function returns one, or raises ToolError."""

    text: str  # shown to the customer, the verifier and staff
    arguments: dict[str, Any]  # what the tool is then called with
    amount: Decimal | None = None  # held against the shop's limit; None always needs staff
    # The thing acted on, in the state that it was found in. Of several plans made on one
    # subject, say in two threads at once, only one is ever carried out.
    subject: str | None = None
    currency: str | None = None  # of the amount, as an ISO 4217 code
    only_currency: bool = False  # the business deals in no other, so a bare limit is in this one
    # The record as it stands, as JSON. The verifier reads it, and the action is refused once a new
    # plan finds it changed.
    record: Any = None
    needs_staff: str | None = None  # why staff must decide, whatever the amount
