"""A `[shops.NAME]` table. A shop is a tenant: one business, with its own data and budget."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from frugal.settings.base import Config
from frugal.settings.models import Budget
from frugal.settings.page import PageSettings

CurrencyCode = Annotated[str, StringConstraints(to_upper=True, pattern=r"^[A-Za-z]{3}$")]
Address = Annotated[str, StringConstraints(pattern=r"^(\$\{|\w+://)")]


class ShopSettings(Config):
    policy: str = ""  # follows the domain's prompt, word for word
    # For a conversation that has shown no language yet.
    language: str = Field(default="en", pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*$")
    approval_limit: Decimal = Field(default=Decimal(0), ge=0)  # staff approve any larger amount
    currency: CurrencyCode | None = None  # of the approval limit, as an ISO 4217 code
    timezone: str | None = None  # where the shop's days begin; by default, the budget's
    returns_days: int | None = Field(default=None, ge=0)  # the returns window; None has no end
    budget: Budget | None = None  # in place of the top-level one
    domain: str | None = None  # the one whose graph its tokens may use
    page: PageSettings = PageSettings()
    hide: frozenset[Literal["phone", "email", "id"]] = frozenset()  # kept from the provider
    keep_days: int | None = Field(default=None, ge=1)  # idle threads are deleted after this
    # Told of approvals, hand-offs and the budget's alerts. `${NAME}` is read from the environment.
    notify: tuple[Address, ...] = Field(default=(), repr=False)
    remind_minutes: float = Field(default=30, gt=0)  # of waiting, before staff are told once more

    @field_validator("timezone")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        return name and Budget(timezone=name).timezone
