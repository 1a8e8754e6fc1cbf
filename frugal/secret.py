"""The secret that signs tokens and notifications."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from frugal.errors import FrugalError

SHORTEST_SECRET = 32


def load_secret(home: Path) -> str:
    """FRUGAL_SECRET or, for `langgraph dev` alone, a random one kept beside the database."""
    if secret := os.getenv("FRUGAL_SECRET"):
        if len(secret) < SHORTEST_SECRET:
            raise FrugalError(
                f"FRUGAL_SECRET needs {SHORTEST_SECRET} characters. Try `openssl rand -hex 32`."
            )
        return secret
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    kept, draft = home / "dev-secret", home / f"dev-secret.{os.getpid()}"
    if not kept.exists():
        draft.touch(0o600)
        draft.write_text(secrets.token_hex(32))
        with suppress(FileExistsError):  # two may start at once, and must end up with the same
            kept.hardlink_to(draft)
        draft.unlink()
    return kept.read_text()
