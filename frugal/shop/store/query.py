"""What a shopper's words ask for, as queries on the index.

Words are scored by BM25, and count again in the title. The kind of thing that the query names goes
before whatever only mentions it, and before an accessory for it.
"""

import math
import re
from dataclasses import dataclass

from tantivy import Occur, Query, Searcher

from frugal.shop.store import terms
from frugal.shop.store.index import SCHEMA
from frugal.text import ATOM, CHARACTER
from frugal.text import words as split_words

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
    f"{_BUDGET}|{terms.any_of(terms.WORDS['filler'].split())}|{terms.ASIDE.pattern}"
)
_CODE = re.compile(r"(?<![a-z])(?:[a-z]+-?)?\d[a-z\d.]*")
_COUNT = re.compile(r"(?<![a-z\d])\d+[\u3400-\u9fff]")


@dataclass
class Word:
    forms: list[str]  # a product has the word if it has any of these terms
    is_code: bool  # part of a model number or a size, so never given up
    is_detail: bool  # a colour, a number or an aside, not a main word


class Wording:
    def __init__(self, cleaned: str, searcher: Searcher, is_synonym: bool) -> None:
        weight = SYNONYM_WEIGHT if is_synonym else 1
        written = split_words(_FILLER.sub(" ", cleaned))
        # BM25 is divided by the words' rarity, or a rare synonym would outrank the word typed.
        counts = filter(None, (searcher.doc_freq("text", each) for each in terms.stems(written)))
        scale = weight / (sum(math.log(1 + searcher.num_docs / count) for count in counts) or 1)
        self._words = _words_of(cleaned)
        self._has = [
            Query.boost_query(_either(["parts", "text"], word.forms), PART_WEIGHT * scale)
            for word in self._words
        ]
        itself = _FILLER.sub(",", terms.itself(cleaned))
        self._phrases = terms.phrases(itself)
        scored = dict.fromkeys(terms.stems(written + terms.pairs(ATOM.findall(cleaned))))
        kinds = terms.stems(term for phrase in self._phrases for term in terms.ending(phrase))
        category = terms.stems([terms.name(itself)])
        accessories = [*terms.accessories(itself)] or ["none"]
        self._ranking = [
            *(
                Query.boost_query(term(f, each), scale)
                for f in ("text", "title")
                for each in scored
            ),
            Query.const_score_query(_either(["kind"], category), CATEGORY_BONUS * weight),
            Query.const_score_query(_either(["kind"], kinds), KIND_BONUS),
            Query.const_score_query(_either(["accessory"], accessories), ITSELF_BONUS),
        ]

    def wholly(self) -> Query:
        """Products that have every word."""
        return join(self._has, self._ranking) if self._has else Query.empty_query()

    def partly(self, *, half_will_do: bool) -> Query:
        """Products of the kind named that have its numbers and most of its main words."""
        words = list(zip(self._words, self._has, strict=True))
        main = [(Occur.Should, has) for word, has in words if not word.is_detail]
        enough = Query.boolean_query(main, (len(main) - half_will_do) // 2 + 1)
        is_kind = join([], [_is_kind(phrase) for phrase in self._phrases])
        fits = join([is_kind, enough, *(has for word, has in words if word.is_code)])
        return join([Query.const_score_query(fits, 0)], self._has + self._ranking)


def in_category(cleaned: str) -> Query:
    """A product that has no category is judged by its title."""

    def has_all(*fields: str) -> list[Query]:
        return [_either(list(fields), word.forms) for word in words]

    words = _words_of(cleaned)
    return join(
        [], [join(has_all("category")), join([term("category", "none"), *has_all("title")])]
    )


def _words_of(query: str) -> list[Word]:
    """One for each atom that is not filler."""

    def inside(pattern: re.Pattern[str] | str) -> set[int]:
        return {place for match in re.finditer(pattern, query) for place in range(*match.span())}

    codes = inside(_CODE) - inside(_BUDGET) - inside(_COUNT)
    filler = inside(_FILLER) - codes
    asides = {*range(query.rfind("的")), *range(len(terms.itself(query)), len(query))}
    details = codes | inside(_COUNT) | inside(terms.COLOUR) | asides
    spans = [match.span() for match in ATOM.finditer(query)]
    atoms = ATOM.findall(query)
    single, pairs = terms.stems(atoms), terms.stems(terms.pairs(atoms))

    def joined(left: int) -> bool:
        """Whether this atom and the next are written as one word."""
        (start, end), (following, _) = spans[left], spans[left + 1]
        same_script = bool(CHARACTER.match(atoms[left])) == bool(CHARACTER.match(atoms[left + 1]))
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
        return _either(["kind"], terms.stems(terms.ending(phrase)))
    # Chinese titles run on without breaks. Most words have two characters, so a phrase of odd
    # length ends in one of three: a 净水器 is not just any 水器.
    noun = phrase[-3:] if len(phrase) % 2 else phrase[-2:]
    return join([term("parts", each) for each in terms.stems(terms.pairs(noun) or noun)])


def term(field: str, text: str) -> Query:
    return Query.term_query(SCHEMA, field, text, "freq")


def _either(fields: list[str], forms: list[str]) -> Query:
    return join([], [term(field, form) for field in fields for form in forms])


def join(must: list[Query], should: list[Query] | None = None) -> Query:
    return Query.boolean_query(
        [(Occur.Must, each) for each in must] + [(Occur.Should, each) for each in should or []]
    )
