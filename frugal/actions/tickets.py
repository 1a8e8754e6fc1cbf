"""Hand-off. While a thread has an open ticket, staff speak and the agent is quiet."""

import re
import time
import uuid
from typing import Any

import sqlalchemy as sa

from frugal import notifications
from frugal.actions import actions, staff
from frugal.context.engine import Engine
from frugal.errors import FrugalError
from frugal.privacy import details
from frugal.session import Identity, Session
from frugal.storage import contexts, transcript
from frugal.storage.database import declare, text_key, texts

Ticket = dict[str, Any]


def _from_format_1(connection: sa.Connection) -> None:
    staff.move_names_out_of_transcripts(connection)
    stale = "not done: the customer is being asked to confirm"
    for id_, facts in connection.execute(sa.select(tickets.c.id, tickets.c.facts)).all():
        change = tickets.update().filter_by(id=id_)
        connection.execute(change.values(facts=facts.replace(stale, "proposed")))


tickets = declare(
    "frugal_tickets",
    *text_key("id"),
    *texts("shop", "thread"),
    sa.Column("customer", sa.Text),
    sa.Column("language", sa.Text),
    *texts("reason", "summary"),
    sa.Column("facts", sa.JSON, nullable=False),
    sa.Column("start", sa.Integer, nullable=False, server_default="0"),  # in the transcript
    sa.Column("opened", sa.Double, nullable=False),
    sa.Column("closed", sa.Double),
    sa.Column("closed_by", sa.Text),  # "staff:NAME", or "customer"
    sa.Column("email", sa.Text),  # a visitor's; empty if they declined to give one
    sa.Index("frugal_tickets_by_thread", "shop", "thread"),
    info={"migrations": {2: _from_format_1}},
)
IS_OPEN = tickets.c.closed.is_(None)


def open_ticket(connection: sa.Connection, session: Session, engine: Engine, reason: str) -> None:
    if current(connection, **session.place):
        return
    summary, facts = engine.digest(*contexts.load(connection, **session.place))
    facts = re.sub(r"(?m)^You ", "The agent ", facts)  # they are worded for the model
    for action in actions.find(connection, **session.place):  # "not done yet" would go stale
        facts = re.sub(rf"({re.escape(action['tool'])}\(.*?\) -> )[^|\n]*", r"\1proposed ", facts)
    length = sa.select(transcript.threads.c.length).filter_by(**session.place).scalar_subquery()
    ticket = {"id": uuid.uuid4().hex, "opened": time.time(), "start": length}
    whose = {"customer": session.who.customer, "language": session.language}
    about = {"reason": reason.replace("\0", ""), "summary": summary, "facts": facts}
    connection.execute(tickets.insert().values(session.place | ticket | whose | about))
    item = f"{session.who.shop}/{session.thread}"
    notifications.queue(connection, session.settings, kind="hand_off", item=item, **session.place)


def queue(connection: sa.Connection, shop: str | None, **equal: str) -> list[Ticket]:
    """Open tickets, oldest first, each with who has taken it and how its actions stand now."""
    query = tickets.select().where(IS_OPEN).filter_by(**equal).order_by(tickets.c.opened)
    found = [r._asdict() for r in connection.execute(query.filter_by(shop=shop) if shop else query)]
    for ticket in found:
        place = {"shop": ticket["shop"], "thread": ticket["thread"]}
        own = actions.find(connection, **place)
        ticket["taken_by"] = staff.holder(connection, **place)
        ticket["actions"] = [{key: each[key] for key in ("id", "text", "status")} for each in own]
    return found


def current(connection: sa.Connection, shop: str, thread: str) -> Ticket | None:
    return next(iter(queue(connection, shop, thread=thread)), None)


def is_unanswered(connection: sa.Connection, shop: str, thread: str) -> bool:
    """Whether the thread has an open ticket, and staff have not written since it was opened."""
    if (start := connection.scalar(sa.select(tickets.c.start).where(_open(shop, thread)))) is None:
        return False
    since = transcript.read(connection, shop, thread, start)
    return not any(each.get("meta", {}).get("staff") for each in since)


def close(
    connection: sa.Connection, shop: str, thread: str, actor: str, id_: str | None = None
) -> sa.Row[Any] | None:
    """Gives the ticket, or None if the thread has no such open one."""
    which = _open(shop, thread), tickets.c.id == (id_ or tickets.c.id)
    closing = tickets.update().where(*which).values(closed=time.time(), closed_by=actor)
    if ticket := connection.execute(closing.returning(tickets)).first():
        notifications.cancel_reminder(connection, f"{shop}/{thread}")
        staff.release(connection, shop, thread)
    return ticket


def email_in(text: str) -> str | None:
    return next((found for found, _ in details.find(text, {"email"})), None)


def save_email(connection: sa.Connection, shop: str, thread: str, email: str | None) -> None:
    """How staff can reach a visitor. None records that they declined."""
    if email is not None and email_in(email) != email.strip():
        raise FrugalError("That is not an email address.")
    change = tickets.update().where(_open(shop, thread))
    connection.execute(change.values(email=(email or "").strip()))


def wants_email(connection: sa.Connection, shop: str, thread: str) -> bool:
    """Whether a visitor waits for staff, and has neither given an address nor declined."""
    unasked = _open(shop, thread), tickets.c.email.is_(None), transcript.same_thread(tickets)
    row = connection.execute(transcript.threads.select().where(*unasked)).first()
    return row is not None and not Identity(shop, row.visitor or row.customer).is_signed_in


def _open(shop: str, thread: str) -> sa.ColumnElement[bool]:
    return IS_OPEN & (tickets.c.shop == shop) & (tickets.c.thread == thread)
