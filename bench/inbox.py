"""Times the staff's inbox and a customer's list on a shop with many conversations.

Prints a JSON object for each case. With no --database it uses SQLite; a database that is named must
be empty. Each conversation has six messages, one in 50 an approval, and one in 50 a hand-off.
"""

import json
import random
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from typing import Any

import sqlalchemy as sa
import typer

from frugal.actions.actions import actions
from frugal.actions.tickets import tickets
from frugal.conversations import inbox, search
from frugal.storage.database import Database
from frugal.storage.transcript import messages, threads

SHOP, BATCH, REPEATS = "shop", 2000, 5
WORDS = "where is my order refund kettle blue delivery size please thanks 订单 退款 发货".split()  # noqa: SIM905


def fill(connection: sa.Connection, numbers: range) -> None:
    rows: dict[sa.Table, list[dict[str, Any]]] = {
        t: [] for t in (threads, messages, actions, tickets)
    }
    for number in numbers:
        chance, at = random.Random(number), 1.8e9 + number
        place = {"shop": SHOP, "thread": str(uuid.UUID(int=chance.getrandbits(128)))}
        whose = place | {"customer": f"customer-{number // 3}"}
        rows[threads].append(whose | {"domain": "shop", "length": 6, "updated": at})
        for position, (role, kind) in enumerate([("user", "user"), ("assistant", "reply")] * 3):
            text = " ".join(
                [*chance.choices(WORDS, k=20), "odd" if number % 2 else "even", f"n{number}x"]
            )
            message = {"role": role, "content": text, "meta": {"id": uuid.uuid4().hex}}
            rows[messages].append(
                place | {"position": position, "kind": kind, "at": at, "message": message}
            )
        # A tenth have had each, and a fifth of those are still open.
        is_open, id_ = number % 50 < 10, {"id": str(number)}
        if number % 10 == 0:
            about = dict.fromkeys(
                ("domain", "language", "tool", "text", "subject", "proposer"), "x"
            )
            state: dict[str, Any] = {
                "arguments": {},
                "status": "waiting" if is_open else "done",
                "created": at,
            }
            rows[actions].append(whose | id_ | about | state)
        if number % 10 == 1:
            about = dict.fromkeys(("reason", "summary", "facts"), "x")
            rows[tickets].append(
                whose | id_ | about | {"opened": at, "closed": None if is_open else at}
            )
    for table, new in rows.items():
        connection.execute(table.insert(), new)


def cases(size: int) -> dict[str, Callable[[sa.Connection], Any]]:
    def page(folder: Any, query: str = "", after: Any = None) -> Callable[[sa.Connection], Any]:
        return lambda c: inbox.page(c, SHOP, folder, query, after) | inbox.counts(c, SHOP)

    return {
        "approvals": page("approvals"),
        "hand-offs": page("hand_offs"),
        "all, first page": page("all"),
        "all, last page": page("all", after="1800000020,"),
        "search, a common word": page("all", "kettle"),
        "search, two common words": page("all", "refund kettle"),
        "search, common words that never meet": page("all", "even odd"),
        "search, a common word's beginning": page("all", "deliv"),
        "search, Chinese": page("all", "退款"),
        "search, one Chinese character": page("all", "货"),
        "search, a word that nobody said": page("all", "zanzibar"),
        "search, a common and a rare word": page("all", "kettle n0x"),
        "handed off": page("handed_off"),
        "rated down, which none is": page("rated_down"),
        "search, a customer": page("all", "from:customer-1000"),
        "search, a word of the oldest conversation": page("all", "n0x"),
        "a customer's own list": lambda c: inbox.of_customer(
            c, SHOP, f"customer-{size // 6}", "shop"
        ),
    }


def main(conversations: int = 100_000, database: str = "") -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(database or f"sqlite:///{folder}/inbox.db")) as db,
    ):
        for start in range(0, conversations, BATCH):
            with db.begin() as connection:
                fill(connection, range(start, min(start + BATCH, conversations)))
        began, is_behind = time.process_time(), True
        while is_behind:
            with db.begin() as connection:
                is_behind = search.catch_up(connection)
        print(
            json.dumps({"case": "indexing", "cpu_seconds": round(time.process_time() - began, 1)})
        )
        with db.begin() as connection:
            if not db.is_sqlite:  # as PostgreSQL soon does by itself
                connection.exec_driver_sql("ANALYZE")
            for name, read in cases(conversations).items():
                seconds = []
                for _ in range(REPEATS):
                    began, found = time.perf_counter(), read(connection)
                    seconds.append(time.perf_counter() - began)
                ms = round(1000 * statistics.median(seconds), 1)
                print(
                    json.dumps({"case": name, "rows": len(found["threads"]), "ms": ms}), flush=True
                )


if __name__ == "__main__":
    typer.run(main)
