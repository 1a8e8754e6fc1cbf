"""Amounts as customers read them, always with their currency."""

from decimal import Decimal
from typing import Any

from frugal.files.cells import decimals


def money_text(amount: Decimal | float, currency: str | None) -> str:
    """Such as "49.90 GBP", or "$49.90" where the shop's file gave only a sign."""
    return _with_currency(_digits(amount, currency), currency)


def price_text(product: dict[str, Any]) -> str | None:
    """A price, or the range of the variants' prices. Whole prices have no decimals."""
    if product.get("price") is None:
        return None
    currency = product.get("currency")
    ends = sorted({exact(product["price"]), exact(product.get("max_price") or product["price"])})
    are_whole = all(end == int(end) for end in ends)
    written = (str(int(end)) if are_whole else _digits(end, currency) for end in ends)
    return _with_currency("–".join(written), currency)


def exact(amount: Decimal | float | str) -> Decimal:
    return Decimal(str(amount))


def number(amount: Decimal) -> float:
    """For JSON, which has no Decimal."""
    return int(amount) if amount == int(amount) else float(amount)


def _digits(amount: Decimal | float, currency: str | None) -> str:
    own_decimals = len(f"{exact(amount):.4f}".rstrip("0").partition(".")[2])
    return f"{exact(amount):.{max(decimals(currency), own_decimals)}f}"


def _with_currency(digits: str, currency: str | None) -> str:
    if currency and not currency.isalpha():
        return currency + digits
    return f"{digits} {currency or ''}".rstrip()
