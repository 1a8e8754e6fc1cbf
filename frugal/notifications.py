"""Tells staff what needs them, at the addresses in a shop's `notify`.

`queue` stores an event in the transaction that caused it, so that a crash loses both or neither.
A `Notifier` in any process sends it later, off the turn's path, until the receiver takes it.
"""

import atexit
import base64
import hmac
import logging
import os
import threading
import time
import uuid
from hashlib import sha256
from typing import Any
from urllib.parse import urlencode

import orjson
import sqlalchemy as sa

from frugal.errors import FrugalError
from frugal.locales import Locales
from frugal.settings import Settings
from frugal.storage.database import Database, declare, text_key, texts
from frugal.text import digest_of

log = logging.getLogger(__name__)
# The HTTP client logs each URL, and a webhook's URL is its key.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != __name__)

POLL_SECONDS, TIMEOUT_SECONDS = 1, 5
LEASE_SECONDS = 30  # if its sender dies, an event is due again after this
LONGEST_PAUSE, MOST_TRIES = 300, 1000  # between tries; together, over three days
FOLDERS = {"approval": "approvals", "hand_off": "hand_offs"}  # other kinds are the budget's

Place = dict[str, str]  # where an event's link leads on the desk

outbox = declare(
    "frugal_notifications",
    *text_key("id"),
    *texts("shop", "thread"),
    sa.Column("address", sa.Text, nullable=False),  # a digest, as an address may hold a password
    *texts("kind", "text"),
    sa.Column("reminds_of", sa.Text, index=True),
    sa.Column("due", sa.Double, nullable=False, index=True),
    sa.Column("tries", sa.Integer, nullable=False, default=0),
)


def queue(
    connection: sa.Connection,
    settings: Settings,
    shop: str,
    kind: str,
    text: str = "",
    *,
    thread: str = "",
    item: str | None = None,
) -> None:
    """Queue an event. `text` must hold none of a customer's words; an approval and a hand-off need
    none. With `item`, the id of what waits, a reminder follows unless it is cancelled."""
    own, now = settings.shop(shop), time.time()
    webhook = None if kind in FOLDERS else (own.budget or settings.budget).webhook
    times = {None: now} | ({item: now + own.remind_minutes * 60} if item else {})
    for address in filter(None, {*own.notify, webhook}):
        event = {"shop": shop, "thread": thread, "kind": kind, "text": text}
        for reminds_of, due in times.items():
            row = {"id": uuid.uuid4().hex, "address": digest_of(address, 16), "due": due}
            connection.execute(outbox.insert(), event | row | {"reminds_of": reminds_of})


def cancel_reminder(connection: sa.Connection, item: str) -> None:
    connection.execute(outbox.delete().filter_by(reminds_of=item))


class Notifier:
    """Sends what is due, in a thread of its own. With no address set, it does nothing."""

    def __init__(self, db: Database, settings: Settings, locales: Locales) -> None:
        self.db, self.settings, self.locales = db, settings, locales
        shops = settings.shops.values()
        budgets = settings.budget, *(shop.budget for shop in shops if shop.budget)
        named = [*(a for shop in shops for a in shop.notify), *(b.webhook for b in budgets)]
        self._addresses = {digest_of(address, 16): address for address in named if address}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name=__name__, daemon=True)
        if self._addresses:
            self._thread.start()
            atexit.register(self.close)

    def close(self) -> None:
        """Give what is due a last chance. Whatever is left waits for the next process."""
        self._closing.set()
        if self._thread.is_alive():
            atexit.unregister(self.close)
            self._thread.join(TIMEOUT_SECONDS + 1)

    def _work(self) -> None:
        is_last_round = False
        while not is_last_round:
            is_last_round = self._closing.wait(POLL_SECONDS)
            try:
                while event := self._claim():
                    self._deliver(event)
            except Exception as error:
                log.warning("Notifications must wait (%s).", type(error).__name__)

    def _claim(self) -> sa.Row[Any] | None:
        """The next event, which no other process can then take. First tries go before repeats, so
        that a receiver that is down does not hold up the others."""
        is_due = outbox.c.due <= time.time(), outbox.c.address.in_(self._addresses)
        first = sa.select(outbox.c.id).where(*is_due).order_by(outbox.c.tries, outbox.c.due)
        with self.db.begin() as connection:
            if not (id_ := connection.scalar(first.limit(1))):
                return None
            claim = outbox.update().where(*is_due).filter_by(id=id_).returning(outbox)
            lease = {"due": time.time() + LEASE_SECONDS, "tries": outbox.c.tries + 1}
            return connection.execute(claim.values(lease)).first()

    def _deliver(self, event: sa.Row[Any]) -> None:
        text, place = event.text, {"view": "spend"}
        if event.kind in FOLDERS:
            phrase = f"{'remind' if event.reminds_of else 'notify'}_{event.kind}"
            language = self.settings.shop(event.shop).language
            text = self.locales.say(phrase, language, shop=event.shop)
            place = {"folder": FOLDERS[event.kind], "thread": event.thread}
        change: sa.Delete | sa.Update = outbox.delete()
        try:
            address = self._addresses[event.address]
            send(self.settings, address, event.id, event.shop, event.kind, text, place)
        except FrugalError as error:
            log.warning("Shop %s: try %d of a notification: %s", event.shop, event.tries, error)
            if event.tries < MOST_TRIES:
                pause = min(2 ** (event.tries - 1), LONGEST_PAUSE)
                change = outbox.update().values(due=time.time() + pause)
        with self.db.begin() as connection:
            connection.execute(change.filter_by(id=event.id))


def send(
    settings: Settings, address: str, id_: str, shop: str, kind: str, text: str, place: Place
) -> None:
    """Send one event now. An error names the cause, and never the address."""
    address = os.path.expandvars(address)
    link = f"{settings.public_url.rstrip('/')}/desk?{urlencode(place)}".rstrip("?")
    if "${" in address:
        raise FrugalError("The address names an environment variable that is not set.")
    if address.lower().startswith(("http://", "https://")):
        body = orjson.dumps({"shop": shop, "kind": kind, "text": text, "link": link})
        _post(address, body, id_, os.getenv("FRUGAL_NOTIFY_SECRET") or settings.secret())
    else:
        _through_apprise(address, text, link)


def _post(url: str, body: bytes, id_: str, secret: str) -> None:
    """Signed as the Standard Webhooks specification says. Every try has the same id."""
    import httpx2

    now = str(int(time.time()))
    signature = hmac.digest(secret.encode(), f"{id_}.{now}.".encode() + body, sha256)
    headers = {
        "content-type": "application/json",
        "webhook-id": id_,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        sending = httpx2.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS)
        with sending as response:
            if not response.is_success:
                raise FrugalError(f"The receiver answered HTTP {response.status_code}.")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise FrugalError(f"The receiver was not reached ({type(error).__name__}).") from None


def _through_apprise(address: str, text: str, link: str) -> None:
    try:
        import apprise
    except ImportError:
        raise FrugalError("This address needs `pip install 'frugal-agent[notify]'`.") from None
    sender = apprise.Apprise()
    if not sender.add(address):
        raise FrugalError("Apprise does not know this form of address.")
    if not sender.notify(title=text, body=link, body_format=apprise.NotifyFormat.TEXT):
        raise FrugalError("The service did not take the message.")
