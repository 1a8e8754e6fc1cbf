"""What code keeps of the replies and tool calls that are folded away, so that no summary can
drop it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from frugal.context.marks import Marks
from frugal.context.tables import fields, shrink
from frugal.context.terms import QUESTION, rarity, sentences, terms
from frugal.context.tokens import count, media_blocks
from frugal.context.view import Entry, attachments_mark, entry_text, role

# Each kind's label, and the most lines that it keeps.
KINDS = {
    "records": ("Found for the customer", 3),
    "done": ("Actions", 6),
    "events": ("Events", 6),
    "told": ("You said", 6),
    "offered": ("You quoted", 2),
    "lists": ("Stored", 2),
}
LINE_CHARS = 240
ROUTINE = 0.04  # a statement whose `rarity` is no more than this is not kept
_LAST_WORD = re.compile(r"(?<![0-9A-Za-z_.#@-])[0-9A-Za-z_.#@-]{1,64}\Z")

Facts = dict[str, list[str]]


@dataclass(frozen=True)
class FactPicker:
    marks: Marks
    ranked: frozenset[str]
    writes: frozenset[str]  # the tools that are known to change something

    def pick(
        self, facts: Facts, folded: Sequence[Entry], said: Sequence[str], budget: int
    ) -> Facts:
        """The old facts and those of the folded messages, oldest first, within `budget` tokens.
        `said` is what the customer has written so far."""
        found = {kind: dict.fromkeys(facts.get(kind, ())) for kind in KINDS}
        for kind, line in self._found(folded, "\n".join(said)):
            found[kind].pop(line, None)  # a repeated line stands where it came last
            found[kind][line] = None
        # Each kind offers its newest line first, with these two exceptions.
        queue = {kind: list(lines)[::-1] for kind, lines in found.items()}
        queue["told"] = self._most_unusual_first(queue["told"], [*said, *map(entry_text, folded)])
        queue["records"][1:1] = queue["records"][-1:]  # a thread opens with what it is about
        kind_of: dict[str, str] = {}  # each line that is kept
        # The kinds take turns, so that a flood of one cannot push another out.
        for turn in zip_longest(*(queue[kind][:most] for kind, (_, most) in KINDS.items())):
            for kind, line in zip(KINDS, turn, strict=True):
                if line and line not in kind_of and count(line) < budget:
                    kind_of[line], budget = kind, budget - count(line) - 1
        kept = {kind: [line for line in found[kind] if kind_of.get(line) == kind] for kind in KINDS}
        return {kind: lines for kind, lines in kept.items() if lines}

    def _most_unusual_first(self, lines: list[str], others: list[str]) -> list[str]:
        """Pleasantries and routine replies repeat their words, so a promise ranks above them."""
        scores = {
            line: score + self.marks.has("promise", line) / 8
            for line, score in zip(lines, rarity(lines, others), strict=True)
        }
        return sorted((line for line in lines if scores[line] > ROUTINE), key=lambda x: -scores[x])

    def _found(self, folded: Sequence[Entry], said: str) -> Iterator[tuple[str, str]]:
        """Each line that is worth keeping, with its kind."""
        arguments: dict[str, str] = {}  # by call id
        in_results: set[str] = set()
        for each in folded:
            message, text = each["message"], entry_text(each)
            for call in message.get("tool_calls", ()):
                arguments[call["id"]] = short(re.sub(r'["{}]', "", call["function"]["arguments"]))
            if role(each) == "tool":
                in_results.update(terms(text))
                given = arguments.get(message.get("tool_call_id", ""), "")
                yield from self._of_result(each, given, said)
            elif each.get("pinned"):
                yield "events", short(text)
            elif role(each) == "assistant":
                for sentence in filter(None, map(short, sentences(text))):
                    yield from ((kind, sentence) for kind in self._kinds(sentence, in_results))

    def _kinds(self, sentence: str, in_results: set[str]) -> Iterator[str]:
        """A sentence that repeats a tool's result can be looked up again. A statement that no
        result backs, such as a promise, is on record nowhere else."""
        if self.marks.has("event", sentence):
            yield "events"
        words = terms(sentence)
        is_statement = not (QUESTION.search(sentence) or sentence.endswith((":", "：")))
        if is_statement and 2 * sum(word in in_results for word in words) < len(words):
            yield "told"
        if self.marks.find("identifier", sentence) or self.marks.find("amount", sentence):
            yield "offered"

    def _of_result(self, each: Entry, given: str, said: str) -> Iterator[tuple[str, str]]:
        marks, tool, text = self.marks, each["tool"], entry_text(each)
        if "new_ids" not in each:  # it is folded before `truncate` has seen it
            text = shrink(text)
        called = f"{tool}({given})"
        if media_blocks(each["message"]):
            yield "lists", f"{called}: {attachments_mark(each)}"
        if marks.has("error", text[:40]):
            yield "events", f"{called} -> {short(text, 80)}"
        elif tool in self.ranked:
            yield "lists", f"{called}: recall(id={each['at']},row=1)"
        elif tool in self.writes or not marks.has("reading_tool", tool):
            outcome = short(text) if len(text) < 160 else f"recall(id={each['at']})"
            yield "done", f"{called} -> {outcome}"
        elif each.get("new_ids", 0) > 1 or any(v in said for v in marks.find("identifier", given)):
            yield "records", f"{called} -> {_gist(text, marks, given)}"


def render(facts: Facts) -> str:
    return "\n".join(f"{KINDS[kind][0]}: {' | '.join(lines)}" for kind, lines in facts.items())


def short(text: str, most: int = LINE_CHARS) -> str:
    """On one line. A word that would be cut goes, since half a number would pass for another."""
    text = " ".join(text[: 2 * most].replace("**", "").split())
    return text if len(text) <= most else f"{_LAST_WORD.sub('', text[:most])}…"


def _gist(result: str, marks: Marks, arguments: str) -> str:
    """A result's short fields, and the identifiers in its long ones. Tables are left to recall."""
    parts = []
    for field in fields(result.replace('"', ""))[:20]:
        if "\n" not in field and len(field) < 100 and "{" not in field:
            if field.replace(" ", "") not in arguments.replace(" ", ""):
                parts.append(field)
        elif field.count("\n") < 4 and (found := marks.long_identifiers(field[:1000])):
            parts.append(f"{field.partition(':')[0]}: {','.join(found)}")
    return short(", ".join(parts) or result)
