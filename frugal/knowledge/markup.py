"""Writes HTML as headings, paragraphs and tables of plain text, with its links."""

import re
from itertools import count, product, takewhile
from urllib.parse import urljoin

from lxml.html import HtmlElement  # type: ignore[import-untyped]

from frugal.knowledge.sections import LONGEST_HEADING, Block, table

LONGEST_CELL = 2000  # characters; a table with a longer one only lays out the page
MOST_SPANNED = 100  # columns

_INLINE = re.compile(
    "a|abbr|b|bdi|cite|code|em|font|i|ins|kbd|label|mark|q|small|span|strong|su[bp]|time|tt|u|var|wbr|samp"
)
_HEADINGS = {f"h{level}": level for level in range(1, 7)} | {"summary": 7}
_ROWS = "tr | */tr[not(parent::table)] | .//*[@role='row'][not(self::tr)]"
_CELLS = "td | th | *[contains(@role, 'cell') or contains(@role, 'header')]"
_LINK = re.compile("https?://|mailto:|tel:")
_TICK = re.compile(r"(?i)(?<![a-z])(check(mark)?|tick|yes)(?![a-z])")
_CROSS = re.compile(r"(?i)(?<![a-z])(times|xmark|cross|close|no|x)(?![a-z])")


def blocks(content: HtmlElement, address: str) -> list[Block]:
    """`address` is the page's own, which makes its links absolute."""
    for anchor in content.xpath(".//a[normalize-space(@href) and not(starts-with(@href, '#'))]"):
        published = re.sub(r"^([^:]*?)(index)?\.mdx?(?=#|$)", r"\1", anchor.get("href").strip())
        anchor.set("href", urljoin(address, published).replace(" ", "%20"))
    text = re.sub("  +", " ", _write(content)).replace(" \n", "\n").replace("\n ", "\n")
    parts = (each.rpartition("\0") for each in re.split(r"\n\n+", text.replace("\xa0", " ")))
    return [(int(level or 0), words.strip()) for level, _, words in parts if words.strip()]


def _write(element: HtmlElement, in_cell: bool = False) -> str:
    """A blank line ends a block. A heading starts with its level and a NUL."""
    tag = element.tag
    if tag == "pre":
        for line_break in element.iter("br"):
            line_break.text = "\n"
        return "\n\n{}\n\n".format(element.text_content().replace(" ", "\xa0"))
    if tag == "br":
        return "\n"
    if tag in ("img", "svg", "input") or not (len(element) or (element.text or "").strip()):
        return f" {_icon(element)} " if in_cell else " " * bool(element.text) + _label(element)
    if note := _note(element):
        return f" ({note})"
    is_table = tag == "table" or element.get("role") in ("table", "grid")
    if is_table and (parts := _table(element)):
        return "\n\n{}\n\n".format("\n\n".join(parts))
    text = _spaced(element.text)
    for number, child in enumerate(element.iterchildren("*"), _number(element, "start")):
        written = _write(child, in_cell)
        if child.tag == "li" and (item := re.sub(r"\n\s*\n", "\n", written.strip())):
            mark = f"\n{number}. " if tag == "ol" else "\n- "
            # A heading or a table must stay a block of its own.
            written = written if re.search(r"\0|\| --- ", item) else mark + item
        text += written + _spaced(child.tail)
    if tag in _HEADINGS and not in_cell and len(text.strip()) <= LONGEST_HEADING:
        words = re.sub(r"\[([^\]]*)\]\(\S+\)|\d\0|\{#[\w-]+\}", r"\1", text)
        return f"\n\n{_HEADINGS[tag]}\0{' '.join(words.split())}\n\n"
    if tag == "sup" and text.strip()[:1].isdigit():
        return f"^{text.strip()}"  # or else £50 with a footnote would read £501
    if tag == "a" and "\n" not in text.strip() and _LINK.match(link := element.get("href", "")):
        return text if text.strip() in ("", link) else f"[{text}]({link})"
    return text if _INLINE.fullmatch(tag) else f"\n\n{_label(element)}{text}\n\n"


def _note(element: HtmlElement) -> str:
    """A footnote's words, to put in place of its mark, as its section may be read alone."""
    href = element.get("href", "")
    if not (href.startswith("#") and element.xpath("parent::sup | sup | span[@class]")):
        return ""
    # A note that was dropped as hidden keeps its id, but is no longer in the body.
    note = element.xpath("string(id($name)[ancestor::body])", name=href[1:])
    words = " ".join(note.split()).rstrip(" ↑↩︎")
    return words if len(element.text_content()) < 6 < len(words) < LONGEST_CELL else ""


def _table(element: HtmlElement) -> list[str]:
    """A merged cell's value is written in each place that it covers."""
    rows = [cells for row in element.xpath(_ROWS) if (cells := row.xpath(_CELLS))]
    grid: list[dict[int, str]] = [{} for _ in rows]
    for at, cells in enumerate(rows):
        for cell in cells:
            if cell.xpath(".//table | .//h1") or len(cell.text_content()) > LONGEST_CELL:
                return []
            text = _write(cell, in_cell=True)
            left = next(column for column in count() if column not in grid[at])
            down = grid[at : at + (_number(cell, "rowspan") or len(rows))]  # 0 is to the end
            across = range(left, left + min(_number(cell, "colspan") or 1, MOST_SPANNED))
            for row, column in product(down, across):
                row.setdefault(column, text.strip())
    if len(rows) < 2 or (width := max(max(row) for row in grid) + 1) < 2:
        return []
    lines = [[row.get(column, "") for column in range(width)] for row in grid]
    caption = " ".join(element.xpath("string(caption)").split())
    if 1 < (marked := len(list(takewhile(_is_header, rows)))) < len(rows):
        columns = zip(*lines[:marked], strict=True)
        header = [" / ".join(filter(None, dict.fromkeys(each))) for each in columns]
        return table([header, *lines[marked:]], 1, caption)
    # A header with merged cells usually goes on in the next row.
    goes_on = len(rows[0]) < width or any(_number(each, "rowspan") > 1 for each in rows[0])
    return table(lines, 1 + (goes_on and len(rows) > 2), caption)


def _is_header(cells: list[HtmlElement]) -> bool:
    return cells[0].getparent().getparent().tag == "thead" or all(
        each.tag == "th" or not (len(each) or each.text_content().strip()) for each in cells
    )


def _number(element: HtmlElement, name: str) -> int:
    return int(found[0]) if (found := re.search("[0-9]{1,5}", element.get(name, ""))) else 1


def _icon(element: HtmlElement) -> str:
    """What a picture in a table says: its label, or else a tick or a cross by its name."""
    labels = element.xpath("@aria-label | @alt | @title | title/text()")
    if label := next(filter(str.strip, labels), ""):
        return str(label)
    if element.tag == "input":
        return "✓" if "checked" in element.attrib else "✗"
    names = " ".join(element.xpath("@class | @src | @data-icon | use/@*"))
    return "✓" if _TICK.search(names) else "✗" if _CROSS.search(names) else ""


def _label(element: HtmlElement) -> str:
    """Components such as <TabItem label="iOS"> have their heading in an attribute."""
    is_component = re.search("tab(?!le)|accordion|step|card|expand", element.tag)
    return f"{element.get('label') or element.get('title', '')}\n\n" if is_component else ""


def _spaced(text: str | None) -> str:
    """Runs of spaces are closed up later, for the whole text at once."""
    return re.sub(r"[\t\r\n\f]", " ", text or "")
