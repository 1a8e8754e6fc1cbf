"""How staff can reach a visitor who was handed off. The address is kept on the ticket."""

import sqlalchemy as sa

from frugal.actions.tickets import IS_OPEN, tickets
from frugal.errors import FrugalError
from frugal.privacy import details
from frugal.session import Identity
from frugal.storage.transcript import threads


def email_in(text: str) -> str | None:
    return next((found for found, _ in details.find(text, {"email"})), None)


def save(connection: sa.Connection, shop: str, thread: str, email: str | None) -> None:
    """None records that the visitor declined."""
    if email is not None and email_in(email) != email.strip():
        raise FrugalError("That is not an email address.")
    change = tickets.update().where(IS_OPEN).filter_by(shop=shop, thread=thread)
    connection.execute(change.values(email=(email or "").strip()))


def is_wanted(connection: sa.Connection, shop: str, thread: str) -> bool:
    """Whether a visitor waits for staff, and has neither given an address nor declined."""
    place = {"shop": shop, "thread": thread}
    unasked = tickets.select().where(IS_OPEN).filter_by(email=None, **place).exists()
    row = connection.execute(threads.select().filter_by(**place).where(unasked)).first()
    return row is not None and not Identity(shop, row.visitor or row.customer).is_signed_in
