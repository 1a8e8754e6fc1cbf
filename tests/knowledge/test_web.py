import gzip
from pathlib import Path
from urllib.parse import quote
from zlib import crc32

import pytest

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob
from frugal.knowledge import articles, web
from frugal.knowledge.importing import import_docs


@pytest.fixture
def serve(scripted):
    """A page is its content, a status, or ("moved", where)."""

    def answer(page, request):
        if isinstance(page, int):
            return page, b""
        if isinstance(page, tuple):
            return 302, b"", {"Location": page[1]}
        body = page.encode() if isinstance(page, str) else page
        headers = {"ETag": str(crc32(body)), "Content-Type": "text/html; charset=utf-8"}
        is_known = request.headers["If-None-Match"] == headers["ETag"]
        return (304, b"", headers) if is_known else (200, body, headers)

    def start(pages):
        def noted(request):
            reply = answer(site.pages.get(request.path, 404), request)
            site.asked[request.path] = reply[0]
            return reply

        site = scripted(noted)
        site.pages, site.asked = pages, {}
        return site

    return start


@pytest.fixture
def crawl(db):
    def run(site, path="/help", **options):
        site.asked.clear()
        run.report = import_docs(db, ImportJob("s", Path(), url=site.url + path, **options))
        with db.begin() as connection:
            stored = [each for each in articles.read(connection, "s")[1] if each["sections"]]
        return {each["link"].removeprefix(site.url): each["sections"][0][1] for each in stored}

    return run


def page(text, *links):
    menu = "".join(f'<a href="{each}">x</a>' for each in links)
    return f"<nav>{menu}</nav><main><p>{text}</p></main>"


def sitemap(kind, entries):
    items = (f"<{kind}><loc>{u}</loc><lastmod>{d}</lastmod></{kind}>" for u, d in entries.items())
    return f'<set xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{"".join(items)}</set>'


def test_links_are_followed_under_the_address_as_robots_txt_allows(serve, crawl):
    other = serve({"/help/a": page("Other")})
    links = "a#top", "/helpers", "x/staff", f"{other.url}/help/a", "away", "logo.png", "unlisted"
    site = serve(
        {
            "/robots.txt": f"User-agent: *\nDisallow: /*/staff\nSitemap: {other.url}/sitemap.xml",
            "/help": ("moved", "/help/"),
            "/help/": page("", *links),
            "/help/a": page("Café", "b"),
            "/help/b": page("B", "/help/"),
            "/help/away": ("moved", f"{other.url}/help/a"),
            "/help/unlisted": "<meta name=robots content=noindex>" + page("Secret"),
        }
    )
    said = []
    assert crawl(site, progress=said.append) == {"/help/a": "Café", "/help/b": "B"}
    assert said and not other.asked
    assert not site.asked.keys() & {"/helpers", "/help/x/staff", "/help/logo.png"}

    site.pages["/help/b"] = page("New")
    assert crawl(site) == {"/help/a": "Café", "/help/b": "New"}
    assert [site.asked[f"/help/{each}"] for each in ("", "a", "b")] == [304, 304, 200]

    site.pages["/help/"] = page("Home", *links)
    site.pages["/help/a"] = 503  # so the page that only it links to is not reached
    for replace in False, True:
        assert crawl(site, replace=replace) == {
            "/help/": "Home",
            "/help/a": "Café",
            "/help/b": "New",
        }
    assert "HTTP 503. Its earlier version is kept" in str(crawl.report.skipped)
    site.pages["/help/a"] = page("No links")
    assert crawl(site) == {"/help/": "Home", "/help/a": "No links"}


@pytest.mark.parametrize("typed", ["/帮助/", quote("/帮助/")])
def test_an_address_may_be_in_any_script(serve, crawl, typed):
    home, other = quote("/帮助/"), quote("/帮助/a")
    site = serve({home: page("Home", "/帮助/a"), other: page("A")})
    assert crawl(site, typed) == {home: "Home", other: "A"}


def test_a_redirect_is_held_to_robots_txt_and_ends(serve, crawl):
    site = serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /help/staff",
            "/help/": page("Home", "a", "circle"),
            "/help/a": ("moved", "/help/staff"),
            "/help/circle": ("moved", "/help/circle"),
        }
    )
    assert crawl(site, "/help/") == {"/help/": "Home"}
    assert "/help/staff" not in site.asked
    assert "TooManyRedirects" in str(crawl.report.skipped)


def test_a_sitemap_says_what_to_fetch(serve, crawl):
    site = serve({f"/help/{each}": page(each, "unlisted") for each in "abc"} | {"/d": page("d")})

    def publish(dates):
        listed = sitemap("url", {site.url + path: day for path, day in dates.items()})
        site.pages["/pages.xml.gz"] = gzip.compress(listed.encode())

    site.pages["/sitemap.xml"] = sitemap("sitemap", {f"{site.url}/pages.xml.gz": ""})
    publish({"/help/a": "1", "/help/b": "1", "/help/c": "1", "/d": "1"})
    assert crawl(site) == {"/help/a": "a", "/help/b": "b", "/help/c": "c"}
    site.pages["/help/b"] = page("New")
    publish({"/help/a": "1", "/help/b": "2"})
    assert crawl(site) == {"/help/a": "a", "/help/b": "New"}
    assert not site.asked.keys() & {"/help/a", "/help/unlisted", "/d"}
    site.pages |= {"/pages.xml.gz": 500, "/help": page("Home")}
    assert crawl(site).keys() == {"/help", "/help/a", "/help/b"}


@pytest.mark.parametrize(
    "pages", [{}, {"/robots.txt": 500}, {"/robots.txt": "User-agent: *\nDisallow: /"}]
)
def test_a_site_that_gives_nothing_changes_nothing(serve, crawl, pages):
    site = serve({"/help": page("Home")})
    crawl(site)
    site.pages = pages
    with pytest.raises(FrugalError, match=r"(HTTP|robots).*Nothing was changed"):
        crawl(site)


def test_the_limits(serve, crawl, monkeypatch):
    monkeypatch.setattr(web, "MOST_PAGES", 3)
    monkeypatch.setattr(web, "LARGEST_MB", 0.001)
    pages = {f"/help/{n}": page(f"Page {n}", n + 1) for n in range(9)}
    site = serve(
        pages | {"/help": page("Home", "help/big", "help/0"), "/help/big": page("a" * 2000)}
    )
    assert crawl(site).keys() == {"/help", "/help/0"}
    assert "limit is 3 pages" in str(crawl.report.skipped)
    assert "over 0.001 MB" in str(crawl.report.skipped)
