"""Search by meaning. Each passage is embedded once, by its import or else by the next search."""

import asyncio
import logging
import math
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from hashlib import sha256

import sqlalchemy as sa

from frugal.cost.meter import Payer
from frugal.knowledge.index import Passage
from frugal.models.client import Models
from frugal.models.endpoints import PRESETS
from frugal.models.errors import ModelError, OverBudget
from frugal.storage.database import Database, metadata, upsert

log = logging.getLogger(__name__)

BATCH = 10  # texts in one call: some providers take no more, and a local model is slow
CALLS_AT_ONCE = 10
LONGEST_TEXT = 2000  # characters of a passage that are embedded
WAIT_SECONDS = 5  # the longest that a customer waits for embeddings
FIRST_REST, LONGEST_REST = 60, 3600  # seconds without calls after a failure; each one doubles it

vectors = sa.Table(
    "frugal_passage_vectors",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),  # faq or docs
    sa.Column("digest", sa.Text, primary_key=True),  # of the model's name and the text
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


class MeaningIndex:
    def __init__(
        self, db: Database, models: Models, shop: str, kind: str, passages: Sequence[Passage]
    ) -> None:
        self._db, self._models, self._passages = db, models, passages
        self._place = {"shop": shop, "kind": kind}
        self._texts = [f"{each.heading}\n{each.text}"[:LONGEST_TEXT] for each in passages]
        model = models.model("embeddings")
        self._digests = [sha256(f"{model} {t}".encode()).hexdigest()[:32] for t in self._texts]
        self._joined = b""  # every passage's vector, once all are there
        self._filling = asyncio.Lock()

    async def search(self, vector: bytes) -> list[tuple[float, Passage]]:
        """Every passage with its likeness; nothing while some are not embedded."""
        if not self._joined:
            return []
        scores = await asyncio.to_thread(cosines, vector, self._joined)
        return list(zip(scores, self._passages, strict=True))

    async def fill(self) -> None:
        """Embed the passages that have no vector yet. The shop pays, and no conversation."""
        async with self._filling:
            if self._joined:
                return
            known = await self._db.run(self._stored)
            texts = dict(zip(self._digests, self._texts, strict=True))
            missing = [digest for digest in texts if digest not in known]
            batches = (missing[start : start + BATCH] for start in range(0, len(missing), BATCH))

            async def work() -> None:
                for batch in batches:
                    payer = Payer(self._place["shop"], "")
                    made = await self._models.embed([texts[key] for key in batch], payer, "search")
                    new = dict(zip(batch, map(pack, made), strict=True))
                    await self._db.run(self._store, new)  # at once, as the search may time out
                    known.update(new)

            workers = (work() for _ in range(CALLS_AT_ONCE))
            for error in await asyncio.gather(*workers, return_exceptions=True):
                if error:
                    raise error
            self._joined = b"".join(known[digest] for digest in self._digests)

    def _stored(self, connection: sa.Connection) -> dict[str, bytes]:
        """Also deletes the vectors of passages that have changed or gone."""
        rows = connection.execute(
            sa.select(*vectors.c["digest", "vector"]).filter_by(**self._place)
        )
        known = {row.digest: row.vector for row in rows}
        if stale := [{"stale": digest} for digest in known.keys() - set(self._digests)]:
            delete = vectors.delete().filter_by(**self._place, digest=sa.bindparam("stale"))
            connection.execute(delete, stale)
        return known

    def _store(self, connection: sa.Connection, new: dict[str, bytes]) -> None:
        rows = [self._place | {"digest": key, "vector": vector} for key, vector in new.items()]
        connection.execute(upsert(connection, vectors).on_conflict_do_nothing(), rows)


class Embedder:
    """Embeds questions. No failure reaches the customer, and a provider that fails gets a rest."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._rest, self._resting_until = FIRST_REST, 0.0

    async def vector(
        self, text: str, payer: Payer, indexes: Sequence[MeaningIndex], wait: float | None
    ) -> bytes:
        """Empty after a failure. The indexes are filled too, as far as the time allows."""
        if time.time() < self._resting_until:
            return b""
        # Our own start-up is not the provider's slowness.
        await self.models.chats.open(self.models.chains["embeddings"].endpoints[0])
        try:
            async with asyncio.timeout(wait):
                [vector] = await self.models.embed([text], payer, "search")
            with suppress(TimeoutError):  # the next search goes on from here
                async with asyncio.timeout(wait):
                    for index in indexes:
                        await index.fill()
        except (ModelError, OverBudget, TimeoutError) as error:
            log.warning("Searching by words alone, as embedding failed: %s", str(error) or "slow")
            if not isinstance(error, OverBudget):  # that is one shop's, or one customer's
                self._resting_until = time.time() + self._rest
                self._rest = min(2 * self._rest, LONGEST_REST)
            return b""
        self._rest = FIRST_REST
        return pack(vector)
