"""A shop's help articles, stored with their search index in one row, so they change together."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import sqlalchemy as sa
from tantivy import Searcher

from frugal.errors import FrugalError
from frugal.knowledge.index import FORMAT, Passage, documents, numbered
from frugal.knowledge.sections import Section
from frugal.messages import to_json
from frugal.storage.database import Database, add_once, declare, text_key
from frugal.text import digest_of

MOST_TITLES = 200  # more would not fit in a prompt
READER = 3  # raise it when pages are read differently, so that unchanged ones are read again

table = declare(
    "frugal_articles",
    *text_key("shop"),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("titles", sa.JSON, nullable=False),
    sa.Column("articles", sa.JSON, nullable=False),
    sa.Column("word_index", sa.LargeBinary, nullable=False),
)


class Visit(TypedDict):
    """What a crawl keeps of a page, so that the next one need not fetch it."""

    reader: int
    listed: str  # the sitemap's date for it
    unless: dict[str, str]  # headers that ask for it only if it has changed
    links: list[str]


class Document(TypedDict):
    title: str
    link: str  # empty if it has none
    sections: list[Section]


class Article(Document):
    root: str  # the folder that it was imported from; empty for a web page
    name: str  # its path in that folder, with #ID for one of an export's articles; or its URL
    digest: str  # of its file, and of how that was read
    visit: NotRequired[Visit | None]


def word_index(db: Database, shop: str) -> Searcher:
    def passages() -> list[Passage]:
        with db.begin() as connection:
            return _passages(read(connection, shop)[1])

    with db.begin() as connection:
        packed = connection.scalars(sa.select(table.c.word_index).filter_by(shop=shop)).all()
    return FORMAT.open(packed, lambda: documents(passages()))


def read(connection: sa.Connection, shop: str) -> tuple[str, list[Article]]:
    """The version and the articles."""
    query = sa.select(*table.c["version", "articles"]).filter_by(shop=shop)
    row = connection.execute(query).first()
    return (row.version, row.articles) if row else ("", [])


def replace(db: Database, shop: str, articles: Sequence[Article], after: str) -> None:
    """Make these the shop's articles, unless the stored version is no longer `after`."""
    digest = digest_of(to_json([FORMAT.digest, articles]), 16)
    if digest == after:
        return
    named = list(dict.fromkeys(each["title"] for each in articles if each["sections"]))
    # Indexed before the transaction begins, so that chat goes on meanwhile.
    row = {
        "shop": shop,
        "version": digest,
        "titles": named[:MOST_TITLES],
        "articles": articles,
        "word_index": b"".join(FORMAT.pack(documents(_passages(articles)))),
    }
    with db.begin() as connection:
        update = table.update().filter_by(shop=shop, version=after).values(row)
        if not (connection.execute(update).rowcount or add_once(connection, table, row)):
            raise FrugalError("Another import of articles finished first. Run this one again.")


def _passages(articles: Sequence[Article]) -> list[Passage]:
    # A site may have one page at several addresses.
    distinct = {to_json([each["title"], each["sections"]]): each for each in reversed(articles)}
    sections = [(each, *section) for each in distinct.values() for section in each["sections"]]
    numbers = numbered([f"{article['name']} {text}" for article, _, text in sections])
    passages = []
    for number, (article, headings, text) in zip(numbers, sections, strict=True):
        source = " > ".join(dict.fromkeys([article["title"], *headings]))
        row = {"id": f"doc:{number}", "source": source, "text": text}
        if article["link"]:
            row["link"] = article["link"]
        passages.append(Passage(source, text, row))
    return passages
