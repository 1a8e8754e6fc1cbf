"""Which products fit a query, and in what order."""

from decimal import Decimal

import orjson
from tantivy import FieldType, Occur, Query, Searcher

from app.domains.shop.store.index import SCHEMA
from app.domains.shop.store.tables import Row
from app.domains.shop.store.terms import terms


def search(
    searcher: Searcher,
    query: str,
    min_price: Decimal | float | None,
    max_price: Decimal | float | None,
    category: str | None,
    in_stock: bool,
    limit: int,
) -> Row:
    words = [
        (Occur.Should, Query.term_query(SCHEMA, f, t, "freq"))
        for t in terms(query)
        for f in ("title", "text")
    ]
    clauses = [(Occur.Must, Query.boolean_query(words) if words else Query.all_query())]
    clauses += [
        (Occur.Must, Query.term_query(SCHEMA, "category", t, "freq")) for t in terms(category or "")
    ]
    if min_price is not None or max_price is not None:
        low, high = float(min_price or 0), float(1e18 if max_price is None else max_price)
        clauses.append((Occur.Must, Query.range_query(SCHEMA, "price", FieldType.Float, low, high)))
    if in_stock:
        clauses.append((Occur.MustNot, Query.term_query(SCHEMA, "sold_out", True)))
    found = searcher.search(Query.boolean_query(clauses), limit)
    rows = [orjson.loads(searcher.doc(address)["row"][0]) for _, address in found.hits]
    return {"total": found.count, "results": rows}
