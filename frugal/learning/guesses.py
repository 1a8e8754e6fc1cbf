"""The reads that could be made at a point in a conversation, from the values it has shown.

A rule names a tool and a source for each argument. A guess is one call that a rule allows, with the
situation in which it arises. How often the model wants such a guess is learned elsewhere.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from frugal.learning import sources
from frugal.learning.sources import Value
from frugal.messages import Message, text_of, to_json

ALWAYS = "always "  # and JSON: the source of an argument that the tool's own schema supplies
NUMBER = "number"
LONGEST_RUN = 8  # of one tool's results in a turn; longer runs are not told apart
MOST_ROWS = 60  # of one source in one message
SHORTEST_ID = 4  # characters; a shorter value may be in a message by chance
# The sources that are the customer's own words, which `recall` reads back.
TYPED = f"{sources.CUSTOMER}: ", "recall: "


class ReadTool(NamedTuple):
    parameters: Mapping[str, Any]  # a JSON schema
    # It reads whichever customer's record it is asked for. Only the model may give it a value
    # that the customer typed, such as a booking code, which could be someone else's.
    is_unbound: bool


ReadTools = Mapping[str, ReadTool]  # the tools that may be read ahead, by name


class Call(NamedTuple):
    tool: str
    arguments: str  # JSON with sorted keys, so that equal calls compare equal

    @classmethod
    def of(cls, tool: str, arguments: Mapping[str, Any]) -> "Call":
        return cls(tool, to_json({k: v for k, v in sorted(arguments.items()) if v is not None}))


class Argument(NamedTuple):
    name: str
    source: str
    form: str = ""  # NUMBER, or a sign that the tool wants in front, such as "#"

    def filled(self, found: str | int) -> Any:
        if self.form == NUMBER:
            return int(found) if str(found).isdecimal() and len(str(found)) < 19 else found
        return f"{self.form}{found}"


class Rule(NamedTuple):
    tool: str
    arguments: tuple[Argument, ...]

    @property
    def key(self) -> str:
        return to_json([self.tool, [list(each) for each in self.arguments]])

    @staticmethod
    @lru_cache(maxsize=1024)
    def from_key(key: str) -> "Rule":
        tool, arguments = orjson.loads(key)
        return Rule(tool, tuple(Argument(*each) for each in arguments))

    def __str__(self) -> str:
        listed = ", ".join(f"{each.name} ← {each.source}" for each in self.arguments)
        return f"{self.tool}({listed})"


class Guess(NamedTuple):
    call: Call
    rule: Rule
    situation: str


def calls_in(message: Message) -> dict[str, Call]:
    """By id. A call whose arguments are not a JSON object is left out."""
    found = {}
    for call in message.get("tool_calls") or ():
        try:
            arguments = orjson.loads(call["function"].get("arguments") or "{}")
        except orjson.JSONDecodeError:
            continue
        if isinstance(arguments, dict):
            found[call["id"]] = Call.of(call["function"]["name"], arguments)
    return found


class KnownValues:
    """The values that a conversation has shown the model. Feed it the messages in order."""

    def __init__(self, tools: ReadTools, messages: Iterable[Message] = ()) -> None:
        self.tools = tools
        self.made: set[Call] = set()
        self._waiting: dict[str, Call] = {}  # by id, which some providers use again and again
        self._values: dict[str, dict[int, list[Value]]] = defaultdict(dict)  # by source, message
        self._latest: tuple[Value, ...] = ()  # the values of the latest message that brought any
        self._passed = [""]  # for each such message, the arguments of all the calls before it
        self._last_tool: str | None = None  # None after the customer's message
        self._question = self._said = ""  # the customer's latest message, and all of them
        self._in_turn: Counter[str] = Counter()  # results, by tool
        for message in messages:
            self.see(message)

    def see(self, message: Message) -> None:
        if message["role"] == "user":
            text = text_of(message)[: sources.LONGEST_MESSAGE]
            self._question = text.casefold()
            self._said += f"\n{self._question}"
            self._last_tool, self._in_turn = None, Counter()
            self._note(sources.in_words(text))
        elif call := self._waiting.get(message.get("tool_call_id", "")):
            self._last_tool = call.tool
            self._in_turn[call.tool] += 1
            text = "" if message.get("meta", {}).get("failed") else text_of(message)
            self._note(sources.in_result(call.tool, text[: sources.LONGEST_JSON]))
        else:
            self._waiting = calls_in(message)
            self.made.update(self._waiting.values())

    def guesses(self, rules: Iterable[Rule]) -> Iterator[Guess]:
        """The calls that these rules allow, and that have not been made."""
        used = {call.tool for call in self.made}
        for rule in rules:
            run = min(self._in_turn[rule.tool], LONGEST_RUN)
            progress = f"{run} in this turn" if rule.tool in used else "first use"
            for at, rows in self._rows(rule):
                asked_for = {call for call, row in rows.items() if self._is_asked_for(row)}
                after = self._last_seen(rule, at)
                for place, call in enumerate(call for call in rows if call not in self.made):
                    if asked_for:
                        which = "asked for" if call in asked_for else "another is asked for"
                    elif any(word in self._question for v in rows[call] for word in v.labels):
                        which = "named"
                    else:
                        which = "further down" if place else "next"
                    yield Guess(call, rule, f"{which}, after {after}, {progress}")

    def rule_for(self, call: Call) -> Rule | None:
        """Where each of the call's arguments was last seen, if all of them were."""
        arguments, declared = [], self.tools[call.tool].parameters.get("properties") or {}
        for name, value in orjson.loads(call.arguments).items():
            found = name in declared and self._source_of(call.tool, name, value, declared[name])
            if not found:
                return None
            arguments.append(found)
        return Rule(call.tool, tuple(arguments))

    def _note(self, values: tuple[Value, ...]) -> None:
        at, self._latest = len(self._passed), values
        self._passed.append(" ".join(_bare(call.arguments) for call in self.made))
        for each in values:
            self._values[each.source].setdefault(at, []).append(each)

    def _allowed(self, tool: str, source: str) -> dict[int, list[Value]]:
        """The values from this source that a guess may give the tool, by message."""
        found = self._values.get(source, {})
        if not self.tools[tool].is_unbound:
            return found
        # A result that repeats an argument may only be repeating what the customer typed.
        fresh = {
            at: [each for each in values if _bare(each.value) not in self._passed[at]]
            for at, values in found.items()
            if not source.startswith(TYPED)
        }
        return {at: values for at, values in fresh.items() if values}

    def _is_asked_for(self, row: list[Value]) -> bool:
        """Whether a result lists an id that the customer has given, such as one of their orders."""
        ids = (str(v.value).casefold().lstrip("#") for v in row if not v.source.startswith(TYPED))
        return any(len(each) >= SHORTEST_ID and each in self._said for each in ids)

    def _last_seen(self, rule: Rule, source_at: int) -> str:
        if self._last_tool is None:
            return "the customer"
        if source_at == len(self._passed) - 1:
            return "its source"
        if self._last_tool != rule.tool:
            return "another tool"
        # A model that goes through a list tends to stop when it finds what the customer named.
        labels = {word for each in self._latest for word in each.labels}
        is_found = any(word in self._said for word in labels)
        return "a find by the same tool" if is_found else "the same tool"

    def _rows(self, rule: Rule) -> Iterator[tuple[int, dict[Call, list[Value]]]]:
        """For each message that supplies the rule, its calls in order, with their values."""
        fixed = {
            each.name: orjson.loads(each.source.removeprefix(ALWAYS))
            for each in rule.arguments
            if each.source.startswith(ALWAYS)
        }
        varying = [each for each in rule.arguments if each.name not in fixed]
        found = [self._allowed(rule.tool, each.source) for each in varying]
        if not all(found):
            return
        if len(found) == 1:
            supplies = [(at, [values]) for at, values in found[0].items()]
        else:  # several arguments each take their source's latest message, row by row
            supplies = [(max(map(max, found), default=0), [each[max(each)] for each in found])]
        for at, columns in supplies:
            rows = {}
            for index in range(min(max(map(len, columns), default=1), MOST_ROWS)):
                row = [column[min(index, len(column) - 1)] for column in columns]
                given = {a.name: a.filled(v.value) for a, v in zip(varying, row, strict=True)}
                rows[Call.of(rule.tool, fixed | given)] = row
            yield at, rows

    def _source_of(self, tool: str, name: str, value: Any, schema: Any) -> Argument | None:
        options = (
            (*(schema.get("enum") or ()), schema.get("default")) if type(schema) is dict else ()
        )
        if isinstance(value, bool) or value in options:
            return Argument(name, ALWAYS + to_json(value))
        sign = value[:1] if isinstance(value, str) and value[:1] in "#$+@" else ""
        forms = {NUMBER} if isinstance(value, int) else {"", sign}
        matches = [
            (at, argument)
            for source in self._values
            for argument in (Argument(name, source, form) for form in forms)
            for at, values in self._allowed(tool, source).items()
            if any(argument.filled(each.value) == value for each in values)
        ]
        return max(matches)[1] if matches else None


@lru_cache(maxsize=4096)
def _bare(value: str | int) -> str:
    """A tool may change the case or the punctuation of what it repeats."""
    return re.sub(r"[\W_]+", "", str(value).casefold())
