"""A shop's FAQ: stored as pairs of a question and its answer, and read as entries."""

import time
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from frugal.errors import FrugalError
from frugal.knowledge.index import Passage, numbered
from frugal.messages import to_json
from frugal.storage.database import declare, put, text_key
from frugal.text import digest_of, encodable, wording

LONGEST_QUESTION = 1000  # characters; a longer message is never an entry's own question

faqs = declare(
    "frugal_faqs",
    *text_key("shop"),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("pairs", sa.JSON, nullable=False),
    sa.Column("sample_of", sa.Text),  # the domain whose sample this is; no other domain uses it
)
# What staff have added. It is kept apart from the imported pairs, so that an import leaves it.
additions = declare(
    "frugal_faq_additions",
    *text_key("shop"),
    sa.Column("digest", sa.Text, primary_key=True),  # of the question's wording
    sa.Column("pair", sa.JSON, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
)


def replace(
    connection: sa.Connection,
    shop: str,
    pairs: Sequence[tuple[str, str]],
    sample_of: str | None = None,
) -> None:
    """Make these questions and answers the shop's whole FAQ, apart from what staff added."""
    rows = [list(pair) for pair in dict.fromkeys(pairs)]
    digest = digest_of(to_json([rows, sample_of]), 16) if rows else ""
    put(connection, faqs, {"shop": shop, "version": digest, "pairs": rows, "sample_of": sample_of})


def add(connection: sa.Connection, shop: str, question: str, answer: str) -> None:
    """Add staff's answer to a question. It overrules any other answer to the same question."""
    question, answer = encodable(question).strip(), encodable(answer).strip()
    if not (wording(question) and answer) or len(question) >= LONGEST_QUESTION:
        raise FrugalError(f"Give an answer, and a question under {LONGEST_QUESTION} characters.")
    row = {"shop": shop, "digest": digest_of(wording(question), 32)}
    put(connection, additions, row | {"pair": [question, answer], "at": time.time()})


def version(connection: sa.Connection, shop: str) -> str:
    """Changes whenever the imported FAQ does; empty for a shop that has none."""
    return connection.scalar(sa.select(faqs.c.version).filter_by(shop=shop)) or ""


def read(connection: sa.Connection, shop: str, domain: str) -> list[list[str]]:
    """The imported pairs, and then staff's."""
    is_usable = sa.func.coalesce(faqs.c.sample_of, domain) == domain
    pairs = connection.scalar(sa.select(faqs.c.pairs).filter_by(shop=shop).where(is_usable)) or []
    added = sa.select(additions.c.pair).filter_by(shop=shop).order_by(*additions.c["at", "digest"])
    by_staff = {wording(pair[0]): pair for pair in connection.scalars(added)}
    kept = (pair for pair in pairs if wording(pair[0][:LONGEST_QUESTION]) not in by_staff)
    return [*kept, *by_staff.values()]


class Entries:
    """Pairs that have the same answer are one entry."""

    def __init__(self, pairs: Iterable[Sequence[str]]) -> None:
        questions: dict[str, list[str]] = {}
        self._answers: dict[str, set[str]] = {}
        for question, answer in pairs:
            questions.setdefault(answer, []).append(question)
            self._answers.setdefault(wording(question[:LONGEST_QUESTION]), set()).add(answer)
        self.by_number: dict[int, Passage] = {}
        numbers = numbered([asked[0] for asked in questions.values()])
        for number, (answer, asked) in zip(numbers, questions.items(), strict=True):
            row = {"id": f"faq:{number}", "question": asked[0], "answer": answer}
            self.by_number[number] = Passage("\n".join(asked), answer, row)

    def answer(self, message: str) -> str | None:
        """The answer, if the message is one entry's own question."""
        if len(message) >= LONGEST_QUESTION:
            return None
        answers = self._answers.get(wording(message), set())
        return next(iter(answers)) if len(answers) == 1 else None
