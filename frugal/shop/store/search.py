"""One search: products that have every word, then near misses if those are few.

Words are scored by BM25, and count again in the title. The kind of thing that the query names goes
before whatever only mentions it, and before an accessory for it.
"""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from itertools import chain

import orjson
from tantivy import FieldType, Occur, Query, Searcher

from frugal.shop.own_words import own_words
from frugal.shop.rows import Row
from frugal.shop.store import catalog, index
from frugal.shop.store.index import SCHEMA
from frugal.storage.database import Database
from frugal.text import ATOM, CHARACTER, atoms
from frugal.text import words as split_words

QUERY_CHARS = 200  # the rest of a query is not searched
FEW = 5

SYNONYM_WEIGHT = 0.6
PART_WEIGHT = 0.05  # "aa" inside a model number is a poor match for the word "AA"
CATEGORY_BONUS = 4.0  # for a query that is the whole name of the product's category
KIND_BONUS = 0.7
ITSELF_BONUS = 0.4

_BUDGET = (
    r"\b(?:under|over|below|above|around|than) \W?\d+|[$¥€£]\d+"
    r"|(?<!\d)\d+(?= ?(?:元|块|以[内下上]|左右))"
)
_FILLER = re.compile(
    f"{_BUDGET}|{index.any_of(index.WORDS['filler'].split())}|{index.ASIDE.pattern}"
)
_CODE = re.compile(r"(?<![a-z])(?:[a-z]+-?)?\d[a-z\d.]*")
_COUNT = re.compile(r"(?<![a-z\d])\d+[\u3400-\u9fff]")

Queries = Iterable[Query]


def _searcher(db: Database, shop: str) -> Searcher:
    copy = catalog.trusted_copy(db, shop)
    if not (copy and copy.searcher):
        with db.begin() as connection, (copy := catalog.live_copy(connection, shop)).opening:
            copy.searcher = copy.searcher or index.FORMAT.open(
                catalog.pieces(connection, shop),
                lambda: index.documents(catalog.everything(connection, shop).values()),
            )
    opened: Searcher = copy.searcher
    return opened


@cache
def _synonyms() -> tuple[dict[str, list[str]], re.Pattern[str]]:
    """The words that may stand for each word, and a pattern that finds any that has some."""
    found: dict[str, list[str]] = {}
    for group in chain(*(own.synonyms for own in own_words()), index.WORDS["synonyms"]):
        words = list(filter(None, map(index.clean, group.split("/"))))
        found |= {word: found.get(word, []) + words for word in words}
    return found, re.compile(index.any_of(found, ending="s?"))


def search(
    db: Database,
    shop: str,
    query: str,
    min_price: Decimal | float | None = None,
    max_price: Decimal | float | None = None,
    category: str | None = None,
    in_stock: bool = False,
    limit: int = 30,
) -> Row:
    searcher, now = _searcher(db, shop), time.time()
    between = partial(Query.range_query, SCHEMA, field_type=FieldType.Float)
    not_yet = between("from", lower_bound=now, include_lower=False, use_inverted_index=True)
    no_longer = between("until", upper_bound=now, use_inverted_index=True)
    filters = []
    if category:
        filters.append(_join(should=map(_in_category, _spellings(category))))
    if min_price is not None or max_price is not None:
        low, high = float(min_price or 0), float("inf" if max_price is None else max_price)
        filters.append(between("price", lower_bound=low, upper_bound=high))
    if in_stock:
        filters.append(Query.term_query(SCHEMA, "sold_out", False))

    def find(fits: Query, most: int) -> tuple[int, list[Row]]:
        must = [fits, *(Query.const_score_query(each, 0) for each in filters)]
        wanted = _join(must, must_not=[not_yet, no_longer])
        found = searcher.search(wanted, max(min(most, searcher.num_docs), 1))
        rows = [orjson.loads(searcher.doc(at)["row"][0]) for _, at in found.hits[: max(most, 0)]]
        return found.count, rows  # type: ignore[attr-defined]

    spellings = _spellings(query)
    wordings = [Spelling(each, searcher, is_synonym=at > 0) for at, each in enumerate(spellings)]
    by_id = Query.const_score_query(_term("id", spellings[0]), 1000)
    wholly = Query.disjunction_max_query([by_id, *(each.wholly() for each in wordings)])
    total, rows = find(wholly if spellings[0] else Query.all_query(), limit)
    if total < FEW:
        # Where something fits, its like may be of interest. Where nothing does, they must be close.
        near = Query.disjunction_max_query([w.partly(half_will_do=total > 0) for w in wordings])
        _, more = find(_join([near], must_not=[wholly]), min(FEW, limit) - total)
        total, rows = total + len(more), rows + [row | {"match": "partial"} for row in more]
    return {"total": total, "results": rows}


def _spellings(query: str) -> list[str]:
    """The query, then the same with one word changed for a synonym."""
    text = index.clean(query[:QUERY_CHARS].encode(errors="ignore").decode())
    groups, pattern = _synonyms()
    others = [
        text[: match.start()] + other + text[match.end() :]
        for match in pattern.finditer(text)
        for other in groups.get(match[0]) or groups[match[0][:-1]]
    ]
    return list(dict.fromkeys([text, *others]))[:6]


@dataclass
class Word:
    forms: list[str]  # a product has the word if it has any of these terms
    is_code: bool  # part of a model number or a size, so never given up
    is_detail: bool  # a colour, a number or an aside, not a main word


class Spelling:
    """The query as it was typed, or with a synonym in it."""

    def __init__(self, cleaned: str, searcher: Searcher, is_synonym: bool) -> None:
        weight = SYNONYM_WEIGHT if is_synonym else 1
        written = split_words(_FILLER.sub(" ", cleaned))
        # BM25 is divided by the words' rarity, or a rare synonym would outrank the word typed.
        counts = filter(None, (searcher.doc_freq("text", each) for each in index.stems(written)))
        scale = weight / (sum(math.log(1 + searcher.num_docs / count) for count in counts) or 1)
        self._words = _words_of(cleaned)
        self._has = [
            Query.boost_query(_either(["parts", "text"], word.forms), PART_WEIGHT * scale)
            for word in self._words
        ]
        itself = _FILLER.sub(",", index.itself(cleaned))
        self._phrases = index.phrases(itself)
        scored = dict.fromkeys(index.stems(written + index.pairs(atoms(cleaned))))
        kinds = index.stems(term for phrase in self._phrases for term in index.ending(phrase))
        category = index.stems([index.whole_name(itself)])
        accessories = [*index.accessories(itself)] or ["none"]
        self._ranking = [
            Query.boost_query(_either(["text", "title"], scored), scale),
            Query.const_score_query(_either(["kind"], category), CATEGORY_BONUS * weight),
            Query.const_score_query(_either(["kind"], kinds), KIND_BONUS),
            Query.const_score_query(_either(["accessory"], accessories), ITSELF_BONUS),
        ]

    def wholly(self) -> Query:
        """Products that have every word."""
        return _join(self._has, self._ranking) if self._has else Query.empty_query()

    def partly(self, *, half_will_do: bool) -> Query:
        """Products of the kind named that have its numbers and most of its main words."""
        words = list(zip(self._words, self._has, strict=True))
        main = [(Occur.Should, has) for word, has in words if not word.is_detail]
        enough = Query.boolean_query(main, (len(main) - half_will_do) // 2 + 1)
        is_kind = _join(should=map(_is_kind, self._phrases))
        fits = _join([is_kind, enough, *(has for word, has in words if word.is_code)])
        return _join([Query.const_score_query(fits, 0)], self._has + self._ranking)


def _in_category(cleaned: str) -> Query:
    """A product that has no category is judged by its title."""
    words = _words_of(cleaned)
    in_its_category = _join(_either(["category"], word.forms) for word in words)
    in_title = [_either(["title"], word.forms) for word in words]
    return _join(should=[in_its_category, _join([_term("category", "none"), *in_title])])


def _words_of(query: str) -> list[Word]:
    """One for each atom that is not filler."""

    def inside(pattern: re.Pattern[str] | str) -> set[int]:
        return {place for match in re.finditer(pattern, query) for place in range(*match.span())}

    codes = inside(_CODE) - inside(_BUDGET) - inside(_COUNT)
    filler = inside(_FILLER) - codes
    asides = {*range(query.rfind("的")), *range(len(index.itself(query)), len(query))}
    details = codes | inside(_COUNT) | inside(index.COLOUR) | asides
    spans = [match.span() for match in ATOM.finditer(query)]
    parts = atoms(query)
    single, pairs = index.stems(parts), index.stems(index.pairs(parts))

    def joined(left: int) -> bool:
        """Whether this atom and the next are written as one word."""
        (start, end), (following, _) = spans[left], spans[left + 1]
        same_script = bool(CHARACTER.match(parts[left])) == bool(CHARACTER.match(parts[left + 1]))
        touching = end == following or {start, end, following} <= codes
        return touching and same_script and not {start, following} & filler

    words = []
    for at, (start, _) in enumerate(spans):
        if start not in filler:
            beside = range(max(at - 1, 0), min(at + 1, len(pairs)))
            forms = [pairs[left] for left in beside if joined(left)]
            forms = forms or [single[at], *(pairs[left] for left in beside)]
            words.append(Word(forms, start in codes, start in details))
    return words


def _is_kind(phrase: list[str]) -> Query:
    if not CHARACTER.match(phrase[-1]):
        return _either(["kind"], index.stems(index.ending(phrase)))
    # Chinese titles run on without breaks. Most words have two characters, so a phrase of odd
    # length ends in one of three: a 净水器 is not just any 水器.
    noun = phrase[-3:] if len(phrase) % 2 else phrase[-2:]
    return _join([_term("parts", each) for each in index.stems(index.pairs(noun) or noun)])


def _term(field: str, text: str) -> Query:
    return Query.term_query(SCHEMA, field, text, "freq")


def _either(fields: list[str], forms: Iterable[str]) -> Query:
    return _join(should=[_term(field, form) for form in forms for field in fields])


def _join(must: Queries = (), should: Queries = (), must_not: Queries = ()) -> Query:
    groups = (Occur.Must, must), (Occur.Should, should), (Occur.MustNot, must_not)
    return Query.boolean_query([(occur, each) for occur, queries in groups for each in queries])
