"""A `[shops.NAME]` table. A shop is a tenant: one business, with its own data and budget."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from frugal.settings.base import Config
from frugal.settings.models import Budget, Url, Zone

CurrencyCode = Annotated[str, StringConstraints(to_upper=True, pattern=r"^[A-Za-z]{3}$")]
Address = Annotated[str, Field(pattern=r"^(\$\{|\w+://)")]
# A site goes into a header, so nothing but a scheme, a host and a port may pass.
Site = Annotated[str, Field(pattern=r"^https?://(\*\.)?[A-Za-z0-9.-]+(:(\d+|\*))?/?$")]


class PageSettings(Config):
    """A shop's or a domain's `page` table: how the chat looks, and who may open it."""

    # Words are given once for all, or by language: `title = { en = "Help", es = "Ayuda" }`.
    title: str | dict[str, str] | None = None
    greeting: str | dict[str, str] | None = None
    suggestions: list[str] | dict[str, list[str]] | None = None
    logo: Annotated[str, Field(pattern=r"^(https?://|data:image/)\S+$")] | None = None
    colour: str = Field(default="#12734f", pattern=r"^#([0-9A-Fa-f]{3}){1,2}$")
    sites: list[Site] = []  # where the chat may be embedded
    sign_in_url: Url | None = None
    visitors: bool = False  # whether people who have not signed in may chat
    visitor_messages_a_day: int = Field(default=1000, ge=1)  # of all visitors together


class ShopSettings(Config):
    policy: str = ""  # follows the domain's prompt, word for word
    # For a conversation that has shown no language yet.
    language: str = Field(default="en", pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*$")
    approval_limit: Decimal = Field(default=Decimal(0), ge=0)  # staff approve any larger amount
    currency: CurrencyCode | None = None  # of the approval limit, as an ISO 4217 code
    timezone: Zone | None = None  # where the shop's days begin; by default, the budget's
    returns_days: int | None = Field(default=None, ge=0)  # the returns window; None has no end
    budget: Budget | None = None  # in place of the top-level one
    domain: str | None = None  # the one whose graph its tokens may use
    page: PageSettings = PageSettings()
    hide: frozenset[Literal["phone", "email", "id"]] = frozenset()  # kept from the provider
    keep_days: int | None = Field(default=None, ge=1)  # idle threads are deleted after this
    # Told of approvals, hand-offs and the budget's alerts. `${NAME}` is read from the environment.
    notify: tuple[Address, ...] = Field(default=(), repr=False)
    remind_minutes: float = Field(default=30, gt=0)  # of waiting, before staff are told once more
