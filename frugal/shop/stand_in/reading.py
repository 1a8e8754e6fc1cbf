"""What a request holds: the question, the tool results in view, and the products shown."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from frugal.context.tables import expand
from frugal.context.view import DATE_NOTE
from frugal.messages import text_of, tool_call
from frugal.routing.rules import CORE_FILES, Rules
from frugal.shop.rows import Row
from frugal.shop.shown import rows_in

HERE = Path(__file__).parent
RULES = Rules([*CORE_FILES, HERE.parent / "rules.toml", HERE / "wording.toml"])
_CITED = re.compile(r"(?:编号|\bID) ([\w-]+)")
_CARDS = re.compile(r"[:：] ((?:[A-Za-z-]*\d[\w-]*, )*[A-Za-z-]*\d[\w-]*)\Z")
_DATE_NOTE = DATE_NOTE.partition("{}")[0]
LONGEST_READ = 500


class Stop(Exception):
    """Ends the reply early, with the fields of a message: a tool call, or an apology."""


class Reading:
    def __init__(self, request: Row) -> None:
        self.messages: list[Row] = request["messages"]
        offered = () if request.get("tool_choice") == "none" else request["tools"]
        self.tools = {tool["function"]["name"] for tool in offered}
        self.asked_at, text = next(self.said("user"))
        # The first message, which is the summary once older ones have been folded away.
        self.opening = [text for _, text in self.said("user")][-1]
        self.text = text.strip()[:LONGEST_READ]
        self.plain = RULES.plain(self.text)
        languages = (RULES.language_of(text, "") for _, text in self.said("user"))
        self.language = next(filter(None, languages), "en")

    def has(self, *patterns: str) -> bool:
        return any(RULES.has(name, self.plain) for name in patterns)

    def say(self, phrase: str, /, **values: object) -> str:
        return RULES.say(phrase, self.language, **values)

    def said(self, *roles: str) -> Iterator[tuple[int, str]]:
        """Newest first, as everything here is."""
        for at in reversed(range(len(self.messages))):
            text = text_of(self.messages[at])
            if self.messages[at]["role"] in roles and text and not text.startswith(_DATE_NOTE):
                yield at, text

    def calls(self, *tools: str, since: int = 0) -> Iterator[tuple[int, Row]]:
        """Where each result of these tools is, with the arguments that it answers."""
        results = {}
        for at in reversed(range(since, len(self.messages))):
            results[self.messages[at].get("tool_call_id")] = at
            for call in reversed(self.messages[at].get("tool_calls") or ()):
                if call["function"]["name"] in tools:
                    yield results[call["id"]], orjson.loads(call["function"]["arguments"])

    def result(self, at: int) -> Any:
        return expand(text_of(self.messages[at]))

    def rows(self, *tools: str, since: int = 0) -> Iterator[Row]:
        for at, _ in self.calls(*tools, since=since):
            yield from rows_in(self.result(at))

    def fetch(self, tool: str, /, **arguments: Any) -> Any:
        """The result of this call in this turn. If there is none yet, the reply is the call."""
        for at, given in self.calls(tool, since=self.asked_at):
            if given == arguments:
                return self.result(at)
        if tool not in self.tools:
            raise Stop({"content": self.say("unknown")})
        raise Stop({"content": None, "tool_calls": [tool_call(tool, arguments)]})

    def need(self, tool: str, /, **arguments: Any) -> Any:
        """As `fetch`, and a refusal is passed on to the customer."""
        result = self.fetch(tool, **arguments)
        if isinstance(result, dict) and "error" in result:
            raise Stop({"content": self.say("refused", reason=result["error"])})
        return result

    def lists(self, since: int = 0) -> Iterator[list[str]]:
        """The products of each reply or summary: a line each, or bare ids that stand for cards."""
        for at, text in self.said("assistant", "user"):
            if since <= at < self.asked_at:
                cited = (_CITED.findall(line) for line in text.splitlines())
                ids = [each[0] for each in cited if len(each) == 1]
                if self.messages[at]["role"] == "assistant" and (cards := _CARDS.search(text)):
                    ids += cards[1].split(", ")
                if ids:
                    yield list(dict.fromkeys(ids))
