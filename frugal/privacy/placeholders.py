"""Replace personal details in a request with placeholders, and put them back in its reply.

Only real values are stored. A placeholder is a short hash of its value, so it is the same in every
request of a thread, and the provider's cache still holds.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from frugal.messages import Message, text_of, with_arguments
from frugal.privacy import details, fields
from frugal.text import digest_of

_PLACEHOLDER = re.compile(r"(<)?((?:EMAIL|ID|PHONE|NUMBER)_[0-9A-F]+)(?(1)>)")
_WORTH_READING = re.compile(r"[@＠]|\d(?:\D{0,3}\d){4}")  # most of a result's values are not
_MAY_BE_UNFINISHED = re.compile(r"<?[A-Z]{0,6}(?:_[0-9A-F]{0,16})?\Z")


class Placeholders:
    """For one call to a provider."""

    def __init__(self, kinds: Collection[str], salt: str) -> None:
        self._kinds, self._salt = kinds, salt
        self._names: dict[str, str] = {}  # by value
        self._values: dict[str, str] = {}  # by name
        self._held = ""

    def learn(self, messages: Iterable[Message]) -> None:
        """Give it the transcript, where a value still has the word or the field that says what it
        is. In a table or a summary, the same value stands bare."""
        for message in messages:
            _changed(message, self._learn)

    def hide(self, messages: Sequence[Message]) -> Sequence[Message]:
        """The system message is the operator's own text, and stays the same for every thread."""
        self.learn(each for each in messages if each["role"] != "system")
        if not self._names:
            return messages
        values = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        known = re.compile(rf"(?<!\d)(?:{values})(?!\d)")

        def replace(_path: str, text: str) -> str:
            return known.sub(lambda found: f"<{self._names[found[0]]}>", text)

        return [each if each["role"] == "system" else _changed(each, replace) for each in messages]

    def restore(self, message: Message) -> Message:
        return _changed(message, self._put_back)

    def pass_on(self, on_text: Callable[[str | None], None], piece: str | None) -> None:
        """Stream a reply. A placeholder may come in pieces, so what could be its start is held
        back until the next piece, or the empty one that ends the reply."""
        if piece is None:  # the text so far is void
            self._held = ""
            return on_text(None)
        text = self._held + piece
        end = found.start() if piece and (found := _MAY_BE_UNFINISHED.search(text)) else len(text)
        self._held = text[end:]
        return on_text(self._put_back("", text[:end])) if end else None

    def _learn(self, path: str, text: str) -> str:
        may_have_one = _WORTH_READING.search(text)
        for value, kind in details.find(f"{path}: {text}", self._kinds) if may_have_one else ():
            if value not in self._names:
                digest = digest_of(f"{self._salt}/{value}")
                # Four digits are too few to find the value from. More only settle a clash.
                names = (f"{kind}_{digest[:length].upper()}" for length in range(4, 17))
                name = next(each for each in names if each not in self._values)
                self._names[value], self._values[name] = name, value
        return text

    def _put_back(self, _path: str, text: str) -> str:
        """Also where the model has dropped the brackets."""
        return _PLACEHOLDER.sub(lambda found: self._values.get(found[2], found[0]), text)


def _changed(message: Message, change: fields.Change) -> Message:
    """With `change` applied to its text and its calls' arguments."""
    changed = message | {"content": fields.changed(text_of(message), change)}
    if calls := message.get("tool_calls"):
        arguments = (fields.changed(call["function"]["arguments"], change) for call in calls)
        changed["tool_calls"] = list(map(with_arguments, calls, arguments))
    return changed
