"""Search by meaning. Each passage is embedded once, by its import or else by the next search."""

import asyncio
import logging
import math
import time
from array import array
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import sqlalchemy as sa

from frugal.cost.meter import Payer
from frugal.models.client import Models
from frugal.models.endpoints import PRESETS
from frugal.models.errors import ModelError, OverBudget
from frugal.storage.database import Database, declare, text_key, upsert
from frugal.text import digest_of

log = logging.getLogger(__name__)

BATCH = 10  # texts in one call: some providers take no more, and a local model is slow
CALLS_AT_ONCE = 10
LONGEST_TEXT = 2000  # characters of a passage that are embedded
REST_SECONDS = 300  # without calls, after a failure

vectors = declare(
    "frugal_passage_vectors",
    *text_key("shop", "kind", "digest"),  # faq or docs; of the model's name and the text
    sa.Column("vector", sa.LargeBinary, nullable=False),
)


def pack(vector: Sequence[float]) -> bytes:
    """Scaled to length 1, so that a dot product is a cosine."""
    length = math.hypot(*vector) or 1
    return array("f", [each / length for each in vector]).tobytes()


def cosines(vector: bytes, others: bytes) -> list[float]:
    """`others` is packed vectors of the same size, joined."""
    import numpy as np

    one = np.frombuffer(vector, "f")
    scores: list[float] = (np.frombuffer(others, "f").reshape(-1, len(one)) @ one).tolist()
    return scores


def with_embeddings(models: Models) -> Models | None:
    """The preset's embedding model serves if none is set. It is on a copy of `models`, as the
    answer cache uses only one that was asked for."""
    if models.has("embeddings"):
        return models
    chain = models.chains["cheap"]
    chat = chain.endpoints[0]
    # A preset's traits follow the URL. A relay has none, but most serve OpenAI's models.
    preset = chat.traits if "key_env" in chat.traits else PRESETS["providers"].get(chat.provider)
    if chat.given or not (models.settings.embed and preset and "embeddings" in preset):
        return None
    endpoint, own = replace(chat, model=preset["embeddings"], deployment=""), copy(models)
    own.chains = models.chains | {"embeddings": replace(chain, options={endpoint: {}})}
    # A model of unknown price would make the cost of every turn unknown.
    return own if own.rates("embeddings") or not own.rates("cheap") else None


class Embedder:
    """A provider that fails gets a rest, and meanwhile search goes by words alone."""

    def __init__(self, db: Database, models: Models) -> None:
        self._db, self._models, self._resting_until = db, models, 0.0

    async def embed(self, texts: Sequence[str], payer: Payer, wait: float | None) -> list[bytes]:
        """Empty after a failure."""
        if time.time() < self._resting_until:
            return []
        # Our own start-up is not the provider's slowness.
        await self._models.chats.open(self._models.chains["embeddings"].endpoints[0])
        try:
            async with asyncio.timeout(wait):
                return list(map(pack, await self._models.embed(texts, payer, "search")))
        except (ModelError, OverBudget, TimeoutError) as error:
            log.warning("Searching by words alone, as embedding failed: %s", str(error) or "slow")
            if not isinstance(error, OverBudget):  # which is only one shop's or one customer's
                self._resting_until = time.time() + REST_SECONDS
            return []

    async def vectors(self, shop: str, kind: str, texts: Sequence[str]) -> bytes:
        """Joined; empty after a failure. The shop pays for new ones, and no conversation does."""
        place, model = {"shop": shop, "kind": kind}, self._models.model("embeddings")
        texts = [each[:LONGEST_TEXT] for each in texts]
        digests = {text: digest_of(f"{model} {text}", 32) for text in texts}
        known = await self._db.run(_stored, place, set(digests.values()))
        missing = [text for text in digests if digests[text] not in known]
        batches = (missing[start : start + BATCH] for start in range(0, len(missing), BATCH))

        async def work() -> None:
            for batch in batches:
                if not (made := await self.embed(batch, Payer(shop, ""), wait=None)):
                    return
                new = {digests[text]: vector for text, vector in zip(batch, made, strict=True)}
                await self._db.run(_store, place, new)  # at once, as the search may time out
                known.update(new)

        await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
        return b"".join(known[digests[t]] for t in texts) if len(known) == len(digests) else b""


def _stored(connection: sa.Connection, place: dict[str, str], wanted: set[str]) -> dict[str, bytes]:
    """Also deletes the vectors of passages that have changed or gone."""
    rows = connection.execute(sa.select(*vectors.c["digest", "vector"]).filter_by(**place)).all()
    if stale := [{"stale": row.digest} for row in rows if row.digest not in wanted]:
        connection.execute(vectors.delete().filter_by(**place, digest=sa.bindparam("stale")), stale)
    return {row.digest: row.vector for row in rows if row.digest in wanted}


def _store(connection: sa.Connection, place: dict[str, str], new: dict[str, bytes]) -> None:
    rows = [place | {"digest": digest, "vector": vector} for digest, vector in new.items()]
    connection.execute(upsert(connection, vectors).on_conflict_do_nothing(), rows)
