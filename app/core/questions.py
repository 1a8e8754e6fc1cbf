"""What a question asks, as far as its wording shows. The word lists are in `questions.toml`."""

import re
from pathlib import Path

from app.core.rules import Rules
from app.core.text import normalise

_RULES = Rules([Path(__file__).with_name("questions.toml")])
_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


def plain(text: str) -> str:
    return normalise(text).rstrip(" ?!.。")


def words(text: str) -> list[str]:
    return _TOKEN.findall(_RULES.pattern("filler").sub(" ", plain(text)))


def agree(one: str, other: str) -> bool:
    return words(one) == words(other)


def shareable(question: str) -> bool:
    return not any(_RULES.pattern(n).search(plain(question)) for n in ("leaning", "personal"))
