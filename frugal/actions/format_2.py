"""Brings actions that were stored in formats 1 and 2 up to date."""

from typing import Any

import sqlalchemy as sa

from frugal.locales import Locales
from frugal.storage.database import metadata

# What those formats wrote in `why`, with the status and the code that each has now.
_STUCK = {
    "it could not be started: approve it again to retry": ("approved", "waiting", "not_started"),
    "the outcome is unknown: check before running it again": ("running", "unknown", "unknown"),
}


def upgrade(connection: sa.Connection) -> None:
    actions, audit = metadata.tables["frugal_actions"], metadata.tables["frugal_audit"]
    began = sa.select(sa.func.min(audit.c.at)).where(
        audit.c.action == actions.c.id, audit.c.status == "running"
    )
    connection.execute(actions.update().values(sent=began.scalar_subquery()))
    locales = Locales()
    for row in connection.execute(sa.select(actions, sa.column("why"))).all():
        changes: dict[str, Any] = {"reasons": [{"code": "plan", "text": row.why}] * bool(row.why)}
        before, status, code = _STUCK.get(row.why, ("", "", ""))
        if row.status == before:
            changes = {"status": status, "reasons": [{"code": code, "error": "?"}]}
        if row.text == row.tool or row.text.startswith(f"{row.tool} ("):
            # The customer was shown the call itself. One that they have not confirmed is dropped,
            # and the model proposes it again in words.
            changes["text"] = locales.say("your_request", row.language)
            changes |= {"status": "dropped"} if row.status == "proposed" else {}
        connection.execute(actions.update().filter_by(id=row.id), changes)
