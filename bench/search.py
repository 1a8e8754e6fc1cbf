"""Search: how good its first five rows are, and how quick it is on a large catalogue."""

import asyncio
import csv
import math
import time
from collections import defaultdict
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, quantiles
from tempfile import TemporaryDirectory
from typing import Any

from app.domains.shop.backend import Backend, backend_for
from frugal.files.importing import ImportJob
from frugal.settings import SAMPLE_SHOP
from frugal.shop import sample
from frugal.shop.importing import import_catalog
from frugal.shop.store import catalog
from frugal.storage.database import Database

LARGE = 200_000
FIELDS = ["id", "title", "brand", "category", "price", "description"]

Case = dict[str, Any]


def run(data: Path | None) -> list[Case]:
    """Without rated data, speed alone, on copies of the sample shop."""
    with TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/db")) as db:
        return asyncio.run(_measure(db, Path(folder, "large.csv"), data))


async def _measure(db: Database, large: Path, data: Path | None) -> list[Case]:
    sample.seed(db)
    products = list((await db.run(catalog.everything, SAMPLE_SHOP)).values())
    queries = sorted({" ".join(product["title"].split()[2:]) for product in products})[::4]
    cases = [_case("p95, sample shop", await _p95(backend_for(db, SAMPLE_SHOP), queries), "ms")]

    if data and (source := data / "catalogs/electronics.csv").exists():
        ratings: dict[str, dict[str, int]] = defaultdict(dict)
        for row in _rows(source.with_name("electronics-ratings.csv")):
            ratings[row["query"]][row["id"]] = int(row["rating"])
        import_catalog(db, ImportJob("rated", source))
        score = await ndcg(backend_for(db, "rated"), ratings)
        cases.append(_case("nDCG@5, electronics", score, "", target=0.82))
        products, queries = _rows(source), list(ratings)

    with large.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, FIELDS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | {"id": n} for n, row in enumerate(islice(cycle(products), LARGE)))
    started = time.perf_counter()
    import_catalog(db, ImportJob("large", large))
    return [
        *cases,
        _case(f"import, {LARGE:,} products", time.perf_counter() - started, "s", target=60),
        _case(f"p95, {LARGE:,} products", await _p95(backend_for(db, "large"), queries), "ms", 30),
    ]


async def ndcg(backend: Backend, ratings: dict[str, dict[str, int]]) -> float:
    """Linear gain; unrated counts 0; queries with no relevant product are left out."""

    def gain(rated: list[int]) -> float:
        return sum(rating / math.log2(place + 2) for place, rating in enumerate(rated[:5]))

    scores = []
    for query, rated in ratings.items():
        if best := gain(sorted(rated.values(), reverse=True)):
            rows = (await backend.search(query))["results"]
            scores.append(gain([rated.get(row["id"], 0) for row in rows]) / best)
    return mean(scores)


async def _p95(backend: Backend, queries: list[str]) -> float:
    await backend.search("")  # the process takes its copy of the index
    times = []
    for query in queries * 3:
        started = time.perf_counter()
        await backend.search(query)
        times.append(1000 * (time.perf_counter() - started))
    return quantiles(times, n=20)[-1]


def _rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _case(name: str, ours: float, unit: str, target: float | None = None) -> Case:
    return {"case": name, "ours": round(ours, 3), "unit": unit, "target": target}
