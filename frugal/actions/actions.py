"""The life of an action, kept in the database so that it outlasts any run or process.

    proposed → confirmed → [waiting →] approved → running → done, failed, or unknown
       ↓                       ↓
    dropped          rejected, withdrawn

Each move is a conditional UPDATE with an audit row, so a repeated or concurrent one does nothing.
"""

import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from decimal import Decimal
from functools import cache
from typing import Any

import sqlalchemy as sa

from frugal import notifications
from frugal.actions import format_2, records
from frugal.messages import Message
from frugal.session import Session
from frugal.storage import transcript
from frugal.storage.database import add_once, declare, text_key, texts
from frugal.storage.locks import hold

Action = dict[str, Any]
Reason = dict[str, Any]  # why staff are needed: a `code`, and the values that its wording takes

FOR_STAFF = ("waiting", "unknown")
IN_PROGRESS = ("confirmed", "approved", "running")  # these last only while a process works on them
UNDER_WAY = (*IN_PROGRESS, *FOR_STAFF)
OPEN = ("proposed", *UNDER_WAY)
UNDECIDED = ("confirmed", "waiting")  # staff can decide it
NOT_BEGUN = (*UNDECIDED, "approved")  # the customer can withdraw it
FORMAT = 3

actions = declare(
    "frugal_actions",
    *text_key("id"),
    *texts("shop", "thread", "domain"),
    sa.Column("customer", sa.Text, nullable=False),  # empty for one who has not signed in
    *texts("language", "tool"),
    sa.Column("server", sa.Text),  # the tool's, since another server may have one of that name
    sa.Column("arguments", sa.JSON, nullable=False),
    sa.Column("text", sa.Text, nullable=False),  # the change, in the customer's language
    sa.Column("amount", sa.Text),
    sa.Column("currency", sa.Text),
    sa.Column("only_currency", sa.Boolean),  # the shop sells in no other
    sa.Column("needs_staff", sa.Text),  # the plan's reason, if it asks for staff
    sa.Column("record", sa.JSON),  # what is acted on, as it stood when the customer was asked
    sa.Column("sources", sa.JSON),  # for a tool with no plan, the reads that gave the record
    sa.Column("subject", sa.Text, nullable=False, index=True),  # one action per subject may run
    sa.Column("claim", sa.Text, unique=True),  # the subject, from when the action starts to run
    sa.Column("proposer", sa.Text, nullable=False),  # the model that asked for it
    sa.Column("verdict", sa.JSON),
    sa.Column("reasons", sa.JSON),  # why staff are needed
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("sent", sa.Double),  # when the tool was called, unless that surely had no effect
    sa.Column("heard_at", sa.Integer),  # the transcript's length when the customer confirmed
    sa.Column("prompt", sa.Text),  # the id of the message that asks the customer to confirm
    sa.Column("format", sa.Integer, nullable=False, server_default="1"),  # 1 had no `record`
    sa.Index("frugal_actions_by_thread", "shop", "thread", "status"),
    sa.Index("frugal_actions_by_customer", "shop", "customer", "status"),
    info={"migrations": {3: format_2.upgrade}},
)
audit = declare(
    "frugal_audit",
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("action", sa.Text, nullable=False, index=True),
    *texts("shop", "thread"),
    sa.Column("at", sa.Double, nullable=False),
    *texts("status", "actor"),
    sa.Column("detail", sa.JSON),
)
_MOVE = actions.update().filter_by(id=sa.bindparam("which"), status=sa.bindparam("was"))


def add(connection: sa.Connection, session: Session, planned: Action, status: str) -> Action:
    """Store a planned action, unless a run that crashed at this step has stored it."""
    action: Action = planned | {
        "shop": session.who.shop,
        "thread": session.thread,
        "domain": session.domain,
        "customer": session.who.customer or "",
        "language": session.language,
        "status": status,
        "created": time.time(),
        "format": FORMAT,
    }
    if add_once(connection, actions, action):
        _audit(connection, action, status, action["proposer"], action["text"])
    return find(connection, id=action["id"])[0]


def move(
    connection: sa.Connection,
    /,
    action: Action,
    status: str,
    actor: str,
    *,
    detail: Any = None,
    tell: Sequence[Message] = (),
    **columns: Any,
) -> bool:
    """Move on from the status that `action` was read in, and add `tell` to its thread. False when
    someone else moved it first."""
    unmoved = {"which": action["id"], "was": action["status"]}
    if not connection.execute(_MOVE, unmoved | columns | {"status": status}).rowcount:
        return False
    _audit(connection, action, status, actor, detail)
    if action["status"] in FOR_STAFF and status != action["status"]:
        notifications.cancel_reminder(connection, action["id"])
    if tell:
        transcript.append(connection, action["shop"], action["thread"], tell)
    return True


def call_staff(connection: sa.Connection, session: Session, action: Action) -> None:
    shop, thread, id_ = action["shop"], action["thread"], action["id"]
    notifications.queue(connection, session.settings, shop, "approval", thread=thread, item=id_)


def customer_lock(session: Session) -> AbstractAsyncContextManager[None]:
    """One customer's actions take turns, in all threads and processes. So none changes a record
    that another has just checked, and no two fit under the limit at once."""
    return hold(session.db, f"actions/{session.who.shop}/{session.who.customer or session.thread}")


def find(
    connection: sa.Connection, /, statuses: tuple[str, ...] = (), **equal: str
) -> list[Action]:
    """The actions in any of these statuses, or in any at all, oldest first."""
    return [row._asdict() for row in connection.execute(_query(statuses, *equal), equal)]


@cache
def _query(statuses: tuple[str, ...], *columns: str) -> sa.Select[Any]:
    query = actions.select().filter_by(**{name: sa.bindparam(name) for name in columns})
    query = query.order_by(actions.c.created)
    return query.where(actions.c.status.in_(statuses)) if statuses else query


def of_customer(
    connection: sa.Connection, session: Session, statuses: tuple[str, ...] = ()
) -> list[Action]:
    return find(connection, statuses, domain=session.domain, **_whose(session))


def sent_since(connection: sa.Connection, session: Session, since: float) -> list[Action]:
    """The customer's actions that may have taken effect since then, or are about to."""
    counts = (actions.c.sent > since) | (actions.c.status == "approved")
    query = _query(()).filter_by(**_whose(session)).where(counts)
    return [row._asdict() for row in connection.execute(query)]


def _whose(session: Session) -> dict[str, str]:
    """A filter for all the customer's threads or, for an anonymous one, for this thread."""
    who = session.who
    whose = {"customer": who.customer} if who.customer else {"thread": session.thread}
    return {"shop": who.shop, **whose}


def share_target(one: Action, other: Action) -> bool:
    """Whether two actions name the same thing. Tools take it as their first argument."""
    first = next(iter(one["arguments"].items()), None)
    return first in other["arguments"].items() if first else one["tool"] == other["tool"]


def are_alike(one: Action, other: Action) -> bool:
    """Whether one tool is called on the same things. A model that is asked twice may well word a
    `reason` differently, so neither words nor the amount count."""
    ours, theirs = (records.identifiers(each["arguments"], each["amount"]) for each in (one, other))
    return ours == theirs and all(one[name] == other[name] for name in ("domain", "tool"))


def are_one_request(one: Action, other: Action) -> bool:
    """Whether at most one of the two should be carried out."""
    is_same_call = one["arguments"] == other["arguments"]
    is_same_sum = money(one) == money(other) != 0
    is_repeat = are_alike(one, other) and (is_same_call or is_same_sum)
    return is_repeat or (one["subject"], one["domain"]) == (other["subject"], other["domain"])


def money(action: Action) -> Decimal:
    return abs(Decimal(action["amount"] or 0))


def queue(connection: sa.Connection, /, **equal: str) -> list[Action]:
    """What staff may have to decide, with all that the customer has said since confirming."""
    found = find(connection, UNDER_WAY, **equal)
    for action in found:
        later = transcript.read(connection, action["shop"], action["thread"], action["heard_at"])
        action["said_since"] = [each["content"] for each in later if each["role"] == "user"]
    return found


def trail(connection: sa.Connection, action: Action) -> list[dict[str, Any]]:
    columns = audit.c["at", "status", "actor", "detail"]
    query = sa.select(*columns).where(audit.c.action == action["id"]).order_by(audit.c.number)
    return [row._asdict() for row in connection.execute(query)]


def outcome(connection: sa.Connection, action: Action) -> Action:
    """The action as it stands now, with who decided it (staff's name, "customer" or None) and its
    `detail`: the result, or why it failed."""
    action = action | find(connection, id=action["id"])[0]
    steps = trail(connection, action)
    staff = (each["actor"] for each in reversed(steps) if each["actor"].startswith("staff:"))
    decided_by = next(staff, "").removeprefix("staff:") or None
    if action["status"] == "withdrawn":
        decided_by = "customer"
    detail = steps[-1]["detail"] if steps[-1]["actor"] == "code" else None
    return action | {"decided_by": decided_by, "detail": detail}


def _audit(connection: sa.Connection, action: Action, status: str, actor: str, detail: Any) -> None:
    row = {"action": action["id"], "shop": action["shop"], "thread": action["thread"]}
    event = {"at": time.time(), "status": status, "actor": actor, "detail": detail}
    connection.execute(audit.insert(), row | event)
