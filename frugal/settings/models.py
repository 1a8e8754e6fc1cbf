"""The `[models]` and `[budget]` tables. Keys are never here, only the names of their variables."""

from datetime import UTC, tzinfo
from decimal import Decimal
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from frugal.settings.base import Config

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Amount = Annotated[Decimal, Field(ge=0, le=1_000_000)]
Count = Annotated[int, Field(ge=0)]
Url = Annotated[str, Field(pattern=r"^https?://\S+$")]
OLLAMA_PORT = ":11434"


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError("name a time zone such as Asia/Shanghai") from None


Zone = Annotated[str, AfterValidator(lambda name: zone_named(name) and name)]


class Budget(Config):
    turn_usd: Amount = Decimal(1)
    turn_tokens: Count = 500_000
    thread_usd: Amount | None = None
    thread_tokens: Count | None = None
    day_usd: Amount | None = None
    day_tokens: Count | None = None
    month_usd: Amount | None = None
    month_tokens: Count | None = None
    near: float = Field(default=0.8, gt=0, le=1)  # of any limit but the turn's
    spike: float = Field(default=3, gt=1)  # times the dearest of the 24 hours before
    timezone: Zone = "UTC"  # where days and months begin
    webhook: Url | None = Field(default=None, repr=False)


class Price(Config):
    """Per million tokens. A kind with no rate of its own costs the same as input or output."""

    input: Amount
    output: Amount
    cached: Amount | None = None
    cache_write: Amount | None = None
    reasoning: Amount | None = None
    currency: Literal["USD", "CNY"] = "USD"


class Provider(Config):
    base_url: str = Field(default="", repr=False)
    key_env: str = Field(default="", pattern=r"^[A-Z][A-Z0-9_]*$")
    api: Literal["chat", "responses", "anthropic"] | None = None
    local: bool = False  # it runs on your own hardware, so no list price applies


class Choice(Config):
    model: str = ""
    provider: str = ""
    deployment: str = ""  # the provider's own name for the model, as on Azure
    options: dict[str, Any] = {}  # added to each request, such as service_tier


class Role(Choice):
    fallbacks: list[Choice] = []
    max_tokens: int | None = Field(default=None, ge=1)  # of the reply, reasoning apart
    effort: Effort | None = None


class ModelSettings(Config):
    provider: str = ""  # for every role that names none; "stand-in" overrides them all
    roles: dict[str, Role] = {}
    providers: dict[str, Provider] = {}
    prices: dict[str, Price] = {}  # by "MODEL" or "PROVIDER:MODEL"
    embed: bool = True  # search with the preset's embedding model, if no role names one
    yuan_per_usd: Decimal = Field(default=Decimal(7), gt=0)
    timeout: float = Field(default=40, gt=0)  # seconds of silence from a provider
    turn_seconds: float = Field(default=120, gt=0)
    retries: int = Field(default=2, ge=0, le=10)
    backoff: float = Field(default=0.5, ge=0)  # seconds before the first retry; then it doubles

    def is_local(self, provider: str) -> bool:
        own = self.providers.get(provider, Provider())
        return own.local or provider in ("local", "ollama") or OLLAMA_PORT in own.base_url
