"""What a visitor reads of a web page: its article, without what is hidden or stands around it."""

import re
import warnings

import css_inline
import lxml.html  # type: ignore[import-untyped]
from lxml.html import HtmlElement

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


def parse(html: str) -> HtmlElement:
    """With the rules of its <style> elements applied, as a browser would."""
    if re.search("(?i)<style", html):
        html = css_inline.inline(html, link_tags="keep")  # so it fetches nothing
    return lxml.html.document_fromstring(f"{html}<p>".encode(errors="replace"), _PARSER)


def drop_hidden(body: HtmlElement) -> None:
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


def article(body: HtmlElement) -> HtmlElement:
    """The part of a whole page that is its own."""
    # Documentation tools name a section after its heading, which may well be "Comments".
    own = set(body.xpath(".//*[*/a[starts-with(@href, '#')] and not(.//form)][h1|h2|h3|h4]"))
    drop_hidden(body)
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
