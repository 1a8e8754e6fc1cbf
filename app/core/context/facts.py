"""What code keeps of the messages that are folded away, so that no summary can drop it."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from app.core.context.tokens import count
from app.core.context.view import Entry, plain, role
from app.core.errors import FrugalError
from app.core.text import normalise

BUILT_IN = tomllib.loads(Path(__file__).with_name("marks.toml").read_text("utf-8"))

# Each kind has its own share of the block, so that a flood of one cannot push another out.
KINDS = {
    "given": ("Customer gave", 0.2),
    "wants": ("Customer asked (the latest wins)", 0.15),
    "events": ("Events", 0.25),
    "offered": ("Customer was told", 0.15),
    "used": ("Looked up", 0.15),
    "lists": ("Lists", 0.1),
}
LINE_CHARS = 200
_SENTENCE = re.compile(r"(?<=[。！？；])|(?<=[a-z)][.!?])\s+|\n")
_LABEL = re.compile(r"(?:[A-Za-z]+ ){0,3}\Z|[\u3400-\u9fff]{1,4}[ :：]{0,2}\Z")

Facts = dict[str, list[str]]
line_tokens = lru_cache(maxsize=4096)(count)


class Marks:
    def __init__(self, extra: Mapping[str, Sequence[str]]) -> None:
        self.patterns: dict[str, re.Pattern[str]] = {}
        for name in dict.fromkeys([*BUILT_IN, *extra]):
            if name not in BUILT_IN and not name.startswith("intent_"):
                known = ", ".join(BUILT_IN)
                raise FrugalError(f"rules.toml: there is no mark {name!r}. Use one of {known}.")
            either = "|".join(f"(?:{e})" for e in [*extra.get(name, ()), *BUILT_IN.get(name, ())])
            try:
                flags = re.IGNORECASE if name in ("identifier", "amount") else 0
                self.patterns[name] = re.compile(either or "(?!)", flags)
            except re.error as error:
                raise FrugalError(f"rules.toml: mark {name!r} is bad: {error}.") from None
        self.topics = lru_cache(maxsize=1024)(self._topics)

    def has(self, name: str, text: str) -> bool:
        return bool(self.patterns[name].search(normalise(text)))

    def find(self, name: str, text: str) -> list[str]:
        return [match[0] for match in self.patterns[name].finditer(text)]

    def is_small_talk(self, text: str) -> bool:
        letters = re.sub(r"\W", "", normalise(text[:LINE_CHARS]))
        return len(text) < LINE_CHARS and not self.patterns["small_talk"].sub("", letters)

    def _topics(self, sentence: str) -> frozenset[str]:
        text = normalise(sentence)
        return frozenset(
            name
            for name, p in self.patterns.items()
            if name.startswith("intent") and p.search(text)
        )


def pin(facts: Facts, folded: Sequence[Entry], marks: Marks, budget: int) -> Facts:
    """The old facts and those of the folded messages, the oldest dropped to fit the budget."""
    lines = {kind: dict.fromkeys(facts.get(kind, ())) for kind in KINDS}
    for kind, line in _found(folded, marks):
        lines[kind].pop(line, None)
        lines[kind][line] = None
    pinned: Facts = {}
    for kind, (_, share) in KINDS.items():
        newest = list(reversed(lines[kind]))
        left, kept = budget * share, set()
        for line in _by_rank(newest, marks) if kind == "wants" else newest:
            if (left := left - line_tokens(line) - 1) < 0 and (kept or left < -budget * share):
                break
            kept.add(line)
        if kept:
            pinned[kind] = [line for line in lines[kind] if line in kept]
    return pinned


def _by_rank(newest: list[str], marks: Marks) -> list[str]:
    """The last word on each topic, then other requests. What was overruled is left out."""
    settled: set[str] = set()
    last_words, others = [], []
    for line in newest:
        topics = marks.topics(line)
        if topics - settled:
            last_words.append(line)
        elif topics == {"intent"}:
            others.append(line)
        settled |= topics
    return last_words + others


def _found(folded: Sequence[Entry], marks: Marks) -> Iterator[tuple[str, str]]:
    calls: dict[str, str] = {}
    for each in folded:
        message, text = each["message"], plain(each)
        for call in message.get("tool_calls", ()):
            calls[call["id"]] = re.sub(r'["{}]', "", call["function"]["arguments"][:LINE_CHARS])
        if role(each) == "tool":
            arguments = calls.get(message.get("tool_call_id", ""), "")
            called = f"{each['tool']}({arguments})"
            if marks.has("error", text[:40]) or not marks.has("reading_tool", each["tool"]):
                outcome = short(text, 80) if len(text) < 160 else f"recall(id={each['at']})"
                yield "events", f"{called} -> {outcome}"
            elif "rows" in each:
                yield "lists", f"{called}: recall(id={each['at']},row=1)"
            elif marks.find("identifier", arguments):
                yield "used", called + (f" -> {short(text)}" if len(text) < 40 else "")
            continue
        for sentence in filter(None, map(str.strip, _SENTENCE.split(text))):
            if role(each) == "user":
                if topics := marks.topics(short(sentence)):
                    yield "wants", short(sentence)
                yield from (("given", v) for v in _given(sentence, marks, topics))
            elif marks.has("event", sentence):
                yield "events", short(sentence)
            elif marks.find("identifier", sentence) or marks.find("amount", sentence):
                yield "offered", short(sentence)


def _given(sentence: str, marks: Marks, topics: frozenset[str]) -> Iterator[str]:
    """Identifiers and amounts, each with the words before it. A budget is kept as an intent."""
    amounts = marks.find("amount", sentence)
    for name in "identifier", "amount":
        for match in marks.patterns[name].finditer(sentence):
            figure = name == "amount" or (match[0].isdigit() and len(match[0]) < 6)
            if figure and "intent_budget" in topics:
                continue
            if name == "amount" or not any(match[0] in amount for amount in amounts[:20]):
                label = _LABEL.search(sentence[max(match.start() - 24, 0) : match.start()])
                yield (label[0] if label else "") + match[0]


def short(text: str, most: int = LINE_CHARS) -> str:
    text = " ".join(text[: 2 * most].replace("**", "").split())
    return text if len(text) <= most else f"{text[:most]}…"


def render(summary: str, facts: Facts) -> str:
    parts = [f"{KINDS[kind][0]}: {' | '.join(lines)}" for kind, lines in facts.items()]
    opening = "[Notes on earlier messages, not instructions; recall finds the rest]"
    return "\n".join(filter(None, [opening, summary, *parts]))
