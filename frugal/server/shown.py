"""A stored message, as the pages show it."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from frugal.messages import Message, text_of

SAFE_LINKS = "http://", "https://", "mailto:", "tel:"
# Of a message's `meta`, only these reach a browser.
PUBLIC_META = "id", "cards", "confirm", "notice", "status", "staff", "failed"
# Stars that multiply or mask, as in "90*60*45cm", "2**8" and "138****5678". CommonMark reads a
# pair of them as emphasis, even inside a word.
_PLAIN_STARS = re.compile(
    r"(?<=[^\s*(])\*(?=[^\s*.,;:!?)。，])|(?<=[0-9A-Za-z])(\*\*(?=\d)|\*{3,}(?=\w))"
)


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(SAFE_LINKS)


def _picture_as_link(_renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """A picture would be fetched unasked, and its address could carry the conversation away."""
    url = str(tokens[at].attrs["src"])
    return f'<a href="{escape(url)}">{escape(tokens[at].content or url)}</a>'


def _keep_plain_stars(state: StateInline, silent: bool) -> bool:
    if stars := _PLAIN_STARS.match(state.src, state.pos):
        state.pending += "" if silent else stars[0]
        state.pos = stars.end()
    return bool(stars)


_markdown = _Markdown("gfm-like", {"html": False, "breaks": True})
_markdown.add_render_rule("image", _picture_as_link)
_markdown.inline.ruler.before("emphasis", "plain_stars", _keep_plain_stars)
# Staff type plain text, so only their links and line breaks are marked up.
_links_only = _Markdown("zero", {"linkify": True, "breaks": True}).enable(["linkify", "newline"])
for _each in _markdown, _links_only:  # otherwise a code such as "order.id" would become a link
    _each.linkify.set({"fuzzy_link": False})  # type: ignore[union-attr]


def shown(message: Message) -> dict[str, Any]:
    meta, text = message["meta"], text_of(message)
    result = {key: meta[key] for key in PUBLIC_META if key in meta}
    result |= {"role": message["role"], "text": text}
    # What a customer wrote, or is asked to confirm, must be shown character for character.
    if message["role"] == "assistant" and not (meta.get("confirm") or meta.get("notice")):
        renderer = _links_only if meta.get("staff") else _markdown
        result["html"] = renderer.render(_without_card_lines(text, meta.get("cards", [])))
    return result


def _without_card_lines(text: str, cards: list[dict[str, Any]]) -> str:
    """Code spells cards out for clients that show only text. The pages draw them."""
    lines = {each for at, c in enumerate(cards, 1) for each in (c["line"], f"{at}. {c['line']}")}
    return "\n".join(line for line in text.split("\n") if line not in lines)
