"""What a visitor reads of an HTML page, as headings, paragraphs and tables of plain text.

What is hidden goes first, then what stands around the article, and the rest is written out.
"""

import re
import warnings
from itertools import count, product, takewhile
from urllib.parse import urljoin

import css_inline
import lxml.html  # type: ignore[import-untyped]
from bs4 import UnicodeDammit
from lxml.html import HtmlElement

from frugal.knowledge.sections import LONGEST_HEADING, Block, table

LONGEST_CELL = 2000  # characters; a table with a longer one only lays out the page
MOST_SPANNED = 100  # columns

_PARSER = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
_ANCHORS = {"headerlink", "hash-link"}  # the classes of a heading's link to itself
_UNREAD_TAGS = {"script", "style", "noscript", "template", "iframe", "select", "dialog", "nav"}
_UNREAD_ROLES = {"navigation", "banner", "contentinfo", "search", "dialog", "alertdialog"}
_STRUCK = {"del", "strike", "line-through", "strikethrough"}  # tags and classes
_HIDING_STYLE = re.compile(r"display:none|visibility:(hidden|collapse)|(left|text-indent):-\d{4}")
# On a container, these are for layout or for fading in.
_HIDING_TEXT_STYLE = re.compile(r"(^|;)(opacity|font-size):0[a-z%]*(;|!|$)")
_HIDING_CLASSES = {"hidden", "hide", "is-hidden", "d-none", "invisible", "u-hidden"}
_FOR_SCREEN_READERS = {"sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text"}
# Classes of what folds out, or shows on a wide screen.
_SHOWS = re.compile(
    r"(?i)accordion|collaps|answer|faq|\btab(s|bed|panel|-?pane|-content)?\b"
    r"|\b(sm|md|lg|xl)[:-](block|flex|grid|inline|table)"
)
# A shortcut for pages whose markup does not set these apart.
_FURNITURE = re.compile(
    r"(?i)(?<![a-z])(?<!has-)(?<!with-)(?<!no-)"
    r"(comment(s|list)?|disqus|onetrust|cookie.?(banner|bar|notice|consent|law)|cybot|consent|toc"
    r"|sidebar|breadcrumbs?|votes|feedback|related.?(articles|posts)|share|navfooter)(?![a-z])"
)
_IN_CONTENT = "ancestor::*[self::main or self::article or self::section or @role='main']"
_FILE_OR_CONTACT = re.compile(r"^(mailto|tel):|\.(?!html?$)\w{3,4}$")

_INLINE = re.compile(
    "a|abbr|b|bdi|cite|code|em|font|i|ins|kbd|label|mark|q|small|span|strong|su[bp]|time|tt|u|var|wbr|samp"
)
_HEADINGS = {f"h{level}": level for level in range(1, 7)} | {"summary": 7}
_ROWS = "tr | */tr[not(parent::table)] | .//*[@role='row'][not(self::tr)]"
_CELLS = "td | th | *[contains(@role, 'cell') or contains(@role, 'header')]"
_LINK = re.compile("https?://|mailto:|tel:")
_TICK = re.compile(r"(?i)(?<![a-z])(check(mark)?|tick|yes)(?![a-z])")
_CROSS = re.compile(r"(?i)(?<![a-z])(times|xmark|cross|close|no|x)(?![a-z])")


def decode(data: bytes, encoding: str | None = None) -> str:
    text = UnicodeDammit(data, [encoding or "utf-8"], is_html=True).unicode_markup or ""
    return text.replace("\r\n", "\n")


def parse(html: str) -> HtmlElement:
    """With the rules of its <style> elements applied, as a browser would."""
    if re.search("(?i)<style", html):
        html = css_inline.inline(html, link_tags="keep")  # so it fetches nothing
    return lxml.html.document_fromstring(f"{html}<p>".encode(errors="replace"), _PARSER)


def read_article(html: str, address: str) -> list[Block]:
    """For an article that has no page around it. `address` makes its links absolute."""
    _drop_hidden(body := parse(html).body)
    return _blocks(body, address)


def read_page(page: HtmlElement, address: str) -> list[Block]:
    """Nothing, for a page that only lists others."""
    blocks = _blocks(_article(page.body), address)
    return blocks if any(not level for level, _ in blocks) else []


def _drop_hidden(body: HtmlElement) -> None:
    """A closed tab or fold-out answer stays, since the visitor can open it."""
    targets = body.xpath(".//@aria-controls | .//@data-target | .//@data-bs-target")
    can_open = {name.lstrip("#") for each in targets for name in each.split()}
    around_title = set(body.xpath("self::*[count(.//h1) = 1]//h1/ancestor::*"))  # a script shows it
    for each in list(body.iterdescendants("*")):
        style, classes = "".join(each.get("style", "").lower().split()), set(each.classes)
        is_hidden = (
            each.get("hidden") not in (None, "until-found")
            or (each.get("aria-hidden") == "true" and each.tag in ("div", "p", "section"))
            or _HIDING_STYLE.search(style)
            or (_HIDING_TEXT_STYLE.search(style) and not len(each))
            or classes & _HIDING_CLASSES
            # In a table, words for screen readers say what an icon means.
            or (classes & _FOR_SCREEN_READERS and not each.xpath("ancestor::td | ancestor::th"))
        ) and not (
            each.get("id") in can_open or each in around_title or _SHOWS.search(_names(each))
        )
        is_struck = each.tag in ("s", *_STRUCK) or "line-through" in style or classes & _STRUCK
        is_unread = each.tag in _UNREAD_TAGS or each.get("role") in _UNREAD_ROLES
        if each.tag in ("td", "th") and (is_struck or (is_hidden and "visibility" in style)):
            each.text, each[:] = None, []  # it keeps its place, or the next values would shift
        elif is_hidden or is_struck or is_unread or classes & _ANCHORS:
            each.drop_tree()


def _article(body: HtmlElement) -> HtmlElement:
    """The part of a whole page that is its own."""
    # Documentation tools name a section after its heading, which may well be "Comments".
    own = set(body.xpath(".//*[*/a[starts-with(@href, '#')] and not(.//form)][h1|h2|h3|h4]"))
    _drop_hidden(body)
    main = next(iter(body.xpath(".//main | .//*[@role='main']")), body)
    titles = main.xpath(f".//h1[not(ancestor::header) or {_IN_CONTENT}]") or main.xpath(".//h1")
    title = titles[0] if titles else main
    around_title = {title, *title.iterancestors()}
    for each in body.xpath(".//*[not(ancestor-or-self::pre | ancestor::table)]"):
        is_banner = each.tag in ("header", "footer") and not each.xpath(_IN_CONTENT)
        is_named = each.tag in ("div", "section", "aside", "ul", "ol", "form", "footer", "article")
        if each not in around_title and (
            is_banner
            or (is_named and each not in own and _FURNITURE.search(_names(each)))
            or (is_named and each.tag not in ("ul", "ol") and _is_menu(each))
        ):
            each.drop_tree()
    if marked := title.xpath("ancestor::article"):
        return marked[-1]
    return _by_text(body, titles[:1]) if main is body else main


def _names(element: HtmlElement) -> str:
    return " ".join(element.get(name, "") for name in ("class", "id", "role"))


def _is_menu(element: HtmlElement) -> bool:
    """Nothing but headings and a list of links to other pages."""
    links = element.xpath(".//a/@href")
    is_list = len(links) > 2 or element.xpath(".//li//a")
    plain = ".//text()[normalize-space()][not(ancestor::*[self::a or self::h2 or self::h3])]"
    return bool(is_list) and not (any(map(_FILE_OR_CONTACT.search, links)) or element.xpath(plain))


def _by_text(body: HtmlElement, titles: list[HtmlElement]) -> HtmlElement:
    """The smallest part that holds all that trafilatura takes for content. Its own output is not
    used, as that loses merged cells, icons and a short page's headings."""
    with warnings.catch_warnings(action="ignore"):  # of proxies that it cannot use
        from trafilatura import extract

    kept = extract(lxml.html.tostring(body.getparent()), favor_recall=True, include_comments=False)
    kept = "".join((kept or "").split())
    texts = body.xpath(".//text()[normalize-space()][not(ancestor::a)]")
    parts = [each.getparent() for each in texts if "".join(each.split()) in kept]
    around = [list(each.iterancestors()) for each in [*parts, *titles, *body.iter("table")]]
    common = set.intersection(*map(set, around)) if parts else set()
    return next((each for each in around[0] if each in common), body) if common else body


def _blocks(content: HtmlElement, address: str) -> list[Block]:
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
    if tag in _HEADINGS and not in_cell and len(" ".join(text.split())) <= LONGEST_HEADING:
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
