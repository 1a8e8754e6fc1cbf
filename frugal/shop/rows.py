"""A product or an order, as a JSON-safe dict without empty fields."""

from typing import Any

Row = dict[str, Any]

FOR_CARDS = ("image", "url")  # a model has no use for them, so they would only cost tokens


def filled(row: Row) -> Row:
    """Zero and false are values, and stay."""
    return {name: value for name, value in row.items() if value or value == 0}
