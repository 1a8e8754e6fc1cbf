"""The `[domains.trading]` table."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from frugal import FrugalError, Settings

Share = Annotated[Decimal, Field(gt=0, le=1)]


class Strategy(BaseModel, extra="forbid", allow_inf_nan=False):
    max_position: Share = Decimal("0.1")  # of the account's value, in one coin
    stop_loss: Share = Decimal("0.05")  # below a position's average cost
    rsi_low: int = Field(default=30, ge=0)  # no selling below it, except to stop a loss
    rsi_high: int = Field(default=70, le=100)  # no buying above it

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.rsi_low >= self.rsi_high:
            raise ValueError("rsi_low must be below rsi_high")
        return self


class Trading(BaseModel, extra="forbid", allow_inf_nan=False):
    strategy: Strategy = Strategy()
    prices: Path | None = None  # an OHLCV file; without one, the sample feed
    pair: str | None = None  # of a file with no column for it; by default, the file's name
    seed: int = 0  # of the sample feed
    currency: str = Field(default="USDT", pattern=r"^[A-Z]{3,5}$")
    cash: Decimal = Field(default=Decimal(100_000), gt=0, le=10**12)  # in a new account
    slippage: Decimal = Field(default=Decimal("0.01"), gt=0, lt=1)  # from the quote to the bound
    batch_seconds: float = Field(default=0.05, ge=0)  # a decision waits this long for others


def read(settings: Settings) -> Trading:
    try:
        return Trading.model_validate(settings.domain("trading").model_extra)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, ["domains", "trading", *fault["loc"]]))
        raise FrugalError(f"{key}: {fault['msg']}. See docs/trading.md.") from None
