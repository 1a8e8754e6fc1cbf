"""The model cites, and code prints: [faq:N] becomes that entry's answer, word for word, and
[doc:N] becomes a line under the reply that names the article."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import orjson
import regex

from frugal.knowledge.base import KnowledgeBase
from frugal.knowledge.faq import Entries
from frugal.knowledge.index import Row
from frugal.messages import text_of
from frugal.models.errors import BadOutput
from frugal.session import Session
from frugal.text import search_terms

# With the space before it. Models also write [faq: 1], [doc:1, doc:2] and 【faq：1】.
_CITATION = regex.compile(r"(?i)(?<!\s)(\s*)[\[【] ?((?:faq|doc) ?[:：][^\]】\n]{0,80})[\]】]")
_ID = regex.compile(r"(?i)(?:(faq|doc)\W*)?([0-9]{1,9})")
RECENT_SEARCHES = 5  # whose sections a reply may cite
DRAWN_ON = 0.5  # the share of a reply's words that one section must hold, to be its source uncited


class Shown(NamedTuple):
    """The sections of articles that the model has seen."""

    recent: Sequence[Row] = ()  # any of which it may cite
    fresh: Sequence[Row] = ()  # those found for the latest message
    message: str = ""  # the customer's latest


class Citations:
    """Handles one reply of the model. What is streamed adds up to what `finish` returns."""

    def __init__(
        self, knowledge: KnowledgeBase, session: Session, send: Callable[[str | None], None] | None
    ) -> None:
        self._knowledge = knowledge.loaded(session.who.shop)
        self._session, self._send = session, send
        self._held = self._sent = ""
        self.on_text = self._stream if send else None

    def finish(self, reply: str) -> str:
        """The text for the customer."""
        shown = self._sections_shown() if self._knowledge.has_articles else Shown()
        text = written_out(reply, self._knowledge.entries, self._session, shown)
        if self._send:
            if not text.startswith(self._sent):
                self._stream(None)
            self._send(text[len(self._sent) :])
        return text

    def _stream(self, piece: str | None) -> None:
        """Holds back the end of the text while it may be the start of a citation."""
        assert self._send
        if piece is None:
            self._held = self._sent = ""
            self._send(None)
            return
        text = self._held + piece
        starts = (each.start() for each in _CITATION.finditer(text, partial=True) if each.partial)
        settled = next(starts, len(text))
        ready, self._held = _with_answers(text[:settled], self._knowledge.entries), text[settled:]
        if ready := ready if self._sent else ready.lstrip():
            self._sent += ready
            self._send(ready)

    def _sections_shown(self) -> Shown:
        latest = self._session.conversation.latest
        [(start, asked)] = latest("user") or [(0, {})]
        recent: list[Row] = []
        fresh: list[Row] = []
        for at, result in latest("tool:search_faq", RECENT_SEARCHES):
            if not result["meta"].get("failed"):
                rows = [row for row in orjson.loads(result["content"]) if "source" in row]
                recent += rows
                fresh += rows if at > start else []
        return Shown(recent, fresh, text_of(asked))


def has_own_words(reply: str) -> bool:
    """Whether the model wrote anything but citations."""
    return any(map(str.isalpha, _CITATION.sub("", reply)))


def written_out(reply: str, entries: Entries, session: Session, shown: Shown) -> str:
    """The reply with its answers in place, and its sources under it."""
    text = _with_answers(reply, entries).strip()
    if reply.strip() and not text:
        raise BadOutput("The model's whole reply was a citation that prints nothing.")
    cited = [each for found in _CITATION.finditer(reply) for each in _ids(found[2])]
    by_id = {row["id"]: row for row in reversed(shown.recent)}
    used = [by_id[key] for kind, number in cited if (key := f"{kind}:{number}") in by_id]
    if not used and all(kind == "doc" for kind, _ in cited):
        used = _drawn_on(text, shown.fresh, shown.message)
    lines = dict.fromkeys(
        session.say("source", source=f"{row['source']} {row.get('link', '')}".strip())
        for row in used
    )
    sources = "\n".join(line for line in lines if line not in text)
    return f"{text}\n\n{sources}" if text and sources else text


def _with_answers(text: str, entries: Entries) -> str:
    def printed(found: regex.Match[str]) -> str:
        cited = (entries.by_number.get(n) for kind, n in _ids(found[2]) if kind == "faq")
        answers = "\n".join(passage.text for passage in cited if passage)
        return answers and (found[1] or " ") + answers

    return _CITATION.sub(printed, text)


def _ids(citation: str) -> list[tuple[str, int]]:
    first = citation[:3].lower()
    return [(kind.lower() or first, int(number)) for kind, number in _ID.findall(citation)]


def _drawn_on(reply: str, sections: Sequence[Row], asked: str) -> list[Row]:
    """The section, if any, that most of a reply's words come from, as models forget to cite.
    Words that the customer wrote show nothing, so they do not count."""
    if not sections or not (words := set(search_terms(reply)) - set(search_terms(asked))):
        return []

    def share(row: Row) -> float:
        return len(words.intersection(search_terms(row["text"]))) / len(words)

    best = max(sections, key=share)
    return [best] if share(best) >= DRAWN_ON else []
