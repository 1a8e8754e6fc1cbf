"""The reads that could be made at a point in a conversation, from the values it has shown.

A rule names a tool and a source for each argument. A guess is one call that a rule allows, with the
situation in which it arises. How often the model wants such a guess is learned elsewhere.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import orjson

from frugal.learning import sources
from frugal.learning.sources import Found, Value
from frugal.learning.tallies import Key
from frugal.messages import Message, calls_in, text_of, to_json

ALWAYS = "always "  # and JSON: the source of an argument that the tool's own schema supplies
NUMBER = "number"
LONGEST_RUN = 8  # of one tool's results in a turn; longer runs are not told apart
MOST_MESSAGES = 5  # the latest with values of one source, which supply guesses
MOST_LIKELY = 3  # guesses from one such message at a time
SHORTEST_ID = 4  # characters; a shorter value may be in a message by chance
# The sources that are the customer's own words, which `recall` reads back.
TYPED = f"{sources.CUSTOMER}: ", "recall: "

Row = tuple[Value, ...]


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

    @property
    def varying(self) -> list[Argument]:
        return [each for each in self.arguments if not each.source.startswith(ALWAYS)]

    def call(self, row: Row) -> Call:
        """`row` has a value for each varying argument."""
        values, given = iter(row), {}
        for each in self.arguments:
            _, is_fixed, fixed = each.source.partition(ALWAYS)
            given[each.name] = orjson.loads(fixed) if is_fixed else each.filled(next(values).value)
        return Call.of(self.tool, given)

    def __str__(self) -> str:
        listed = ", ".join(f"{each.name} ← {each.source}" for each in self.arguments)
        return f"{self.tool}({listed})"


class Guess(NamedTuple):
    call: Call
    rule: Rule
    situation: str

    @property
    def key(self) -> Key:
        return "read", self.rule.key, self.situation


def calls_by_id(message: Message) -> dict[str, Call]:
    return {call.id: Call.of(call.tool, call.arguments) for call in calls_in(message)}


class KnownValues:
    """The values that a conversation has shown the model. Feed it the messages in order."""

    def __init__(self, tools: ReadTools, messages: Iterable[Message] = ()) -> None:
        self.tools = tools
        self.made: dict[Call, int] = {}  # each call, and how much of `_shown` came before it
        self._shown: list[Found] = []  # by each message of the customer's, and by each result
        self._waiting: dict[str, Call] = {}  # by id, which some providers use again and again
        self._question = self._said = ""  # the customer's latest message, and all of them
        self._in_turn: list[str] = []  # the tools that have answered since that message
        for message in messages:
            self.see(message)

    def see(self, message: Message) -> None:
        if message["role"] == "user":
            text = text_of(message)[: sources.LONGEST_MESSAGE]
            self._question, self._in_turn = text.casefold(), []
            self._said += f"\n{self._question}"
            self._shown.append(sources.in_words(text))
        elif call := self._waiting.get(message.get("tool_call_id", "")):
            self._in_turn.append(call.tool)
            text = "" if message.get("meta", {}).get("failed") else text_of(message)
            self._shown.append(sources.in_result(call.tool, text[: sources.LONGEST_JSON]))
        else:
            self._waiting = calls_by_id(message)
            for call in self._waiting.values():
                self.made.setdefault(call, len(self._shown))

    def guesses(self, rules: Iterable[Rule]) -> Iterator[Guess]:
        """The likely calls that these rules allow, and that have not been made."""
        used = {call.tool for call in self.made}
        for rule in rules:
            # A model may be told to identify the customer before it reads what they have typed.
            progress = "first use" if used else "first call"
            if rule.tool in used:
                progress = f"{min(self._in_turn.count(rule.tool), LONGEST_RUN)} in this turn"
            for at, rows in self._rows(rule):
                after = self._last_seen(rule, at)
                for which, call in islice(self._likely(rule, rows), MOST_LIKELY):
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

    def _allowed(self, tool: str, source: str) -> dict[int, list[Value]]:
        """The values from this source that a guess may give the tool, by message."""
        found = {at: shown[source] for at, shown in enumerate(self._shown) if source in shown}
        for at in found if self.tools[tool].is_unbound else ():
            # A result that repeats an argument may only be repeating what the customer typed.
            given = " ".join(_bare(c.arguments) for c, before in self.made.items() if before <= at)
            fresh = [each for each in found[at] if _bare(each.value) not in given]
            found[at] = [] if source.startswith(TYPED) else fresh
        return {at: values for at, values in found.items() if values}

    def _rows(self, rule: Rule) -> Iterator[tuple[int, list[Row]]]:
        """Each message that supplies the rule, with its rows."""
        found = [self._allowed(rule.tool, each.source) for each in rule.varying]
        if len(found) == 1:
            for at in list(found[0])[-MOST_MESSAGES:]:
                yield at, list(zip(found[0][at], strict=True))
        elif all(found):  # each argument takes its source's latest message, row by row
            columns = [each[max(each)] for each in found]
            places = range(max(map(len, columns), default=1))
            rows = [tuple(each[min(at, len(each) - 1)] for each in columns) for at in places]
            yield max(map(max, found), default=0), rows

    def _likely(self, rule: Rule, rows: list[Row]) -> Iterator[tuple[str, Call]]:
        """The rows that the customer has asked for by id. Or else those that they have named, and
        the next in line."""
        is_typed = any(each.source.startswith(TYPED) for each in rule.varying)
        asked_for = [] if is_typed else [row for row in rows if any(map(self._was_typed, row))]
        is_next = True
        for row in asked_for or rows:
            which = "asked for" if asked_for else self._naming(row) or ("next" if is_next else "")
            if which and (call := rule.call(row)) not in self.made:
                is_next = False
                yield which, call

    def _was_typed(self, each: Value) -> bool:
        text = str(each.value).casefold().lstrip("#")
        return len(text) >= SHORTEST_ID and text in self._said

    def _naming(self, values: Iterable[Value]) -> str:
        """Whether the customer has used a word of their row."""
        said = [word for each in values for word in each.labels if word in self._said]
        if any(word in self._question for word in said):
            return "named"
        return "named earlier" if said else ""

    def _last_seen(self, rule: Rule, source_at: int) -> str:
        if not self._in_turn:
            return "the customer"
        if source_at == len(self._shown) - 1:
            return "its source"
        if self._in_turn[-1] != rule.tool:
            return "another tool"
        # A model that goes through a list tends to stop when it finds what the customer named.
        is_found = any(map(self._naming, self._shown[-1].values()))
        return "a find by the same tool" if is_found else "the same tool"

    def _source_of(self, tool: str, name: str, value: Any, schema: Any) -> Argument | None:
        schema = schema if isinstance(schema, dict) else {}
        if isinstance(value, bool) or value in (*(schema.get("enum") or ()), schema.get("default")):
            return Argument(name, ALWAYS + to_json(value))
        sign = value[:1] if isinstance(value, str) and value[:1] in "#$+@" else ""
        forms = {NUMBER} if isinstance(value, int) else {"", sign}
        matches = [
            (at, argument)
            for source in set[str]().union(*self._shown)
            for argument in (Argument(name, source, form) for form in forms)
            for at, values in self._allowed(tool, source).items()
            if any(argument.filled(each.value) == value for each in values)
        ]
        return max(matches)[1] if matches else None


@lru_cache(maxsize=4096)
def _bare(value: str | int) -> str:
    """A tool may change the case or the punctuation of what it repeats."""
    return re.sub(r"[\W_]+", "", str(value).casefold())
