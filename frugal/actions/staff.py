"""Staff in a thread: who has taken it, and what they write to the customer."""

import uuid

import sqlalchemy as sa

from frugal import notifications
from frugal.errors import FrugalError
from frugal.messages import to_json
from frugal.privacy.cards import has_card, mask_cards, numbers_in
from frugal.storage import transcript
from frugal.storage.database import add_once, declare, text_key, texts

taken = declare("frugal_taken", *text_key("shop", "thread"), *texts("staff"))
# Names are kept out of the transcript, which customers can read.
written = declare("frugal_staff_messages", *text_key("shop", "thread", "id"), *texts("staff"))


def take(connection: sa.Connection, shop: str, thread: str, staff: str) -> str:
    """Gives who has the thread now: the first to take it."""
    if not connection.scalar(transcript.threads.select().filter_by(shop=shop, thread=thread)):
        raise FrugalError(f"Shop {shop!r} has no thread {thread!r}. See `frugal threads list`.")
    add_once(connection, taken, {"shop": shop, "thread": thread, "staff": staff})
    return holder(connection, shop, thread) or staff


def holder(connection: sa.Connection, shop: str, thread: str) -> str | None:
    return connection.scalars(sa.select(taken.c.staff).filter_by(shop=shop, thread=thread)).first()


def release(connection: sa.Connection, shop: str, thread: str) -> None:
    connection.execute(taken.delete().filter_by(shop=shop, thread=thread))


def answer(
    connection: sa.Connection,
    shop: str,
    thread: str,
    staff: str,
    text: str,
    id_: str | None = None,
    *,
    masks_cards: bool = True,
) -> bool:
    """Write to the customer, in any thread. False if a message with this id was sent before."""
    if not text.strip():
        raise FrugalError("The message is empty.")
    take(connection, shop, thread, staff)
    if masks_cards:  # a number that stands in the conversation already was found to be no card
        said = transcript.read(connection, shop, thread) if has_card(text) else []
        text = mask_cards(text, numbers_in(to_json(said)))
    row = {"shop": shop, "thread": thread, "id": id_ or uuid.uuid4().hex, "staff": staff}
    if not add_once(connection, written, row):
        return False
    transcript.append(connection, shop, thread, [transcript.reply(text, id=row["id"], staff=True)])
    notifications.cancel_reminder(connection, f"{shop}/{thread}")
    return True


def authors(connection: sa.Connection, shop: str, thread: str) -> dict[str, str]:
    """Who wrote each of staff's messages, by its id."""
    query = sa.select(written.c.id, written.c.staff).filter_by(shop=shop, thread=thread)
    return {row.id: row.staff for row in connection.execute(query)}


def move_names_out_of_transcripts(connection: sa.Connection) -> None:
    """Format 1 kept the author's name in the message."""
    messages = transcript.messages
    # As text, since PostgreSQL's JSON operators fail on any message that holds a NUL.
    may_be_signed = sa.cast(messages.c.message, sa.Text).contains('"staff":')
    for row in connection.execute(messages.select().where(may_be_signed)).all():
        place, meta = {"shop": row.shop, "thread": row.thread}, row.message.get("meta", {})
        if not isinstance(meta.get("staff"), str):
            continue
        connection.execute(written.insert(), place | {"id": meta["id"], "staff": meta["staff"]})
        nameless = row.message | {"meta": meta | {"staff": True}}
        transcript.rewrite(connection, at=row.position, message=nameless, **place)
