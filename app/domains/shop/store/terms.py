"""Text as the search index sees it."""

import re

from app.core.text import normalise

_RUN = re.compile(r"([\u3400-\u9fff]+)|([^\W_\u3400-\u9fff]+)")


def terms(text: str) -> list[str]:
    found: list[str] = []
    for han, word in _RUN.findall(normalise(text)):
        found += (
            [han[i : i + 2] for i in range(max(len(han) - 1, 1))]
            if han
            else [word.removesuffix("s")]
        )
    return found
