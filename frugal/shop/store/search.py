"""One search: products that have every word, then near misses if those are few."""

import re
import time
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from itertools import chain

import orjson
from tantivy import Document, FieldType, Occur, Query, Searcher

from frugal.shop.own_words import own_words
from frugal.shop.rows import Row
from frugal.shop.store import catalog, terms
from frugal.shop.store.index import FORMAT, SCHEMA, documents
from frugal.shop.store.query import Wording, in_category, join, term
from frugal.storage.database import Database

QUERY_CHARS = 200  # the rest of a query is not searched
FEW = 5


def searcher(db: Database, shop: str) -> Searcher:
    copy = catalog.trusted_copy(db, shop)
    if not (copy and copy.searcher):
        with db.begin() as connection, (copy := catalog.live_copy(connection, shop)).opening:

            def anew() -> Iterator[Document]:
                return documents([*catalog.everything(connection, shop).values()])

            copy.searcher = copy.searcher or FORMAT.open(catalog.pieces(connection, shop), anew)
    opened: Searcher = copy.searcher
    return opened


@cache
def _synonyms() -> tuple[dict[str, list[str]], re.Pattern[str]]:
    """The words that may stand for each word, and a pattern that finds any that has some."""
    found: dict[str, list[str]] = {}
    for group in chain(*(own.synonyms for own in own_words()), terms.WORDS["synonyms"]):
        words = list(filter(None, map(terms.clean, group.split("/"))))
        found |= {word: found.get(word, []) + words for word in words}
    return found, re.compile(terms.any_of(found, ending="s?"))


def search(
    searcher: Searcher,
    query: str,
    min_price: Decimal | float | None = None,
    max_price: Decimal | float | None = None,
    category: str | None = None,
    in_stock: bool = False,
    limit: int = 30,
) -> Row:
    now = time.time()
    not_yet = Query.range_query(
        SCHEMA, "from", FieldType.Float, now, None, include_lower=False, use_inverted_index=True
    )
    no_longer = Query.range_query(
        SCHEMA, "until", FieldType.Float, None, now, use_inverted_index=True
    )
    out_of_date = [(Occur.MustNot, not_yet), (Occur.MustNot, no_longer)]
    filters = []
    if category:
        filters.append(join([], [in_category(name) for name in _spellings(category)]))
    if min_price is not None or max_price is not None:
        low, high = float(min_price or 0), float("inf" if max_price is None else max_price)
        filters.append(Query.range_query(SCHEMA, "price", FieldType.Float, low, high))
    if in_stock:
        filters.append(Query.term_query(SCHEMA, "sold_out", False))

    def find(fits: Query, most: int) -> tuple[int, list[Row]]:
        filtered = join([fits, *(Query.const_score_query(each, 0) for each in filters)])
        filtered = Query.boolean_query([(Occur.Must, filtered), *out_of_date])
        found = searcher.search(filtered, max(min(most, searcher.num_docs), 1))
        rows = [orjson.loads(searcher.doc(at)["row"][0]) for _, at in found.hits[: max(most, 0)]]
        return found.count, rows  # type: ignore[attr-defined]

    spellings = _spellings(query)
    wordings = [Wording(each, searcher, is_synonym=at > 0) for at, each in enumerate(spellings)]
    by_id = Query.const_score_query(term("id", spellings[0]), 1000)
    wholly = Query.disjunction_max_query([by_id, *(each.wholly() for each in wordings)])
    total, rows = find(wholly if spellings[0] else Query.all_query(), limit)
    if total < FEW:
        # Where something fits, its like may be of interest. Where nothing does, they must be close.
        near = Query.disjunction_max_query([w.partly(half_will_do=total > 0) for w in wordings])
        others = Query.boolean_query([(Occur.Must, near), (Occur.MustNot, wholly)])
        _, more = find(others, min(FEW, limit) - total)
        total, rows = total + len(more), rows + [row | {"match": "partial"} for row in more]
    return {"total": total, "results": rows}


def _spellings(query: str) -> list[str]:
    """The query, then the same with one word changed for a synonym."""
    text = terms.clean(query[:QUERY_CHARS].encode(errors="ignore").decode())
    groups, pattern = _synonyms()
    others = [
        text[: match.start()] + other + text[match.end() :]
        for match in pattern.finditer(text)
        for other in groups.get(match[0]) or groups[match[0][:-1]]
    ]
    return list(dict.fromkeys([text, *others]))[:6]
