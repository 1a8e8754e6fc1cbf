"""Fetches a help site's pages: those in its sitemap, or else those that its links lead to."""

import mimetypes
import re
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urldefrag, urljoin, urlsplit

import httpx2
from lxml import etree
from protego import Protego

from frugal.errors import FrugalError
from frugal.knowledge import visible
from frugal.knowledge.articles import Visit
from frugal.knowledge.documents import html_text
from frugal.knowledge.publishing import Withheld

AGENT = "frugal-agent"
MOST_PAGES, MOST_SITEMAPS, LARGEST_MB, TIMEOUT_SECONDS = 5000, 100, 20, 20
SUFFIXES = {"html": ".html", "pdf": ".pdf", "wordprocessingml": ".docx"}  # by content type


class Page(NamedTuple):
    visit: Visit
    suffix: str = ""
    data: bytes | None = None  # None if it has not changed


class Site:
    def __init__(self, url: str, client: httpx2.Client) -> None:
        self._client, self._url = client, urldefrag(url).url
        self._host, path = urlsplit(url).netloc.lower(), urlsplit(url).path
        # /help means the folder /help/, and so does /help/index.html.
        self._folder = re.sub(r"/[^/]*\.[a-z]+$|/?$", "/", path, count=1)
        self._robots = Protego.parse("")
        self.gaps: list[str] = []  # why some pages may have been missed
        try:
            self._robots = Protego.parse(html_text(self._get(urljoin(url, "/robots.txt"))[1]))
        except Withheld:
            pass  # it has none
        except ValueError as error:
            raise FrugalError(
                f"Cannot read robots.txt of {url}: {error}. Nothing was changed."
            ) from None

    def holds(self, url: str) -> bool:
        parts = urlsplit(url)
        return parts.netloc.lower() == self._host and f"{parts.path}/".startswith(self._folder)

    def pages(self, earlier: Mapping[str, Visit]) -> Iterator[tuple[str, Page | ValueError]]:
        listed = self._sitemap()
        queue, seen = list(listed or [self._url]), {*(listed or [self._url])}
        for url in queue:
            before, page = earlier.get(url), None
            try:
                if before and before["listed"] and before["listed"] == listed.get(url):
                    page = Page(before)
                else:
                    page = self._fetch(url, before, listed.get(url, ""))
                yield url, page
            except ValueError as error:
                if not isinstance(error, Withheld):
                    self.gaps.append("some pages could not be fetched")
                yield url, error
            for link in page.visit["links"] if page and not listed else ():
                if link not in seen and self._robots.can_fetch(link, AGENT):
                    seen.add(link)
                    queue.append(link)
            if len(queue) > MOST_PAGES:
                del queue[MOST_PAGES:]
                self.gaps.append(f"it has over {MOST_PAGES:,} pages, which is the limit")

    def _sitemap(self) -> dict[str, str]:
        """Each page under the address, and when the site says that it last changed."""
        usual = [urljoin(self._url, f"{folder}sitemap.xml") for folder in (self._folder, "/")]
        given = [self._url] * self._url.endswith(".xml")
        queue, listed = list(dict.fromkeys([*given, *self._robots.sitemaps, *usual])), {}
        for url in queue:
            try:
                data = self._get(url)[1]
            except ValueError as error:
                self.gaps += [] if isinstance(error, Withheld) else [f"{url} could not be fetched"]
                continue
            with suppress(zlib.error):  # it may be compressed
                data = zlib.decompressobj(31).decompress(data, 50 * 2**20)
            with suppress(etree.XMLSyntaxError):  # some sites answer any address with a page
                for entry in etree.fromstring(data.strip()).iterfind("*[{*}loc]"):
                    link = urljoin(url, entry.findtext("{*}loc").strip())
                    if etree.QName(entry).localname == "url" and self.holds(link):
                        listed[link] = entry.findtext("{*}lastmod", "").strip()
                    elif etree.QName(entry).localname == "sitemap" and link not in queue:
                        queue += [link] * (len(queue) < MOST_SITEMAPS)
        return listed

    def _fetch(self, url: str, before: Visit | None, listed: str) -> Page:
        response, data = self._get(url, before["unless"] if before else {})
        if before and response.status_code == 304:
            return Page(before | {"listed": listed})
        address, said = str(response.url), response.headers
        if not self.holds(address):
            raise Withheld(f"it leads to {address}")
        marks = {"If-None-Match": said.get("etag"), "If-Modified-Since": said.get("last-modified")}
        unless = {name: value for name, value in marks.items() if value}
        suffix, links = _suffix(said.get("content-type", "text/html")), []
        if not suffix:
            raise Withheld(f"it is {said['content-type']}")
        if suffix == ".html":
            data = (
                data.decode(response.encoding, "replace").encode()
                if response.charset_encoding
                else data
            )
            page = visible.parse(html_text(data))
            page.make_links_absolute(address, handle_failures="discard")
            found = dict.fromkeys(urldefrag(each).url for each in page.xpath("//a/@href"))
            links = [each for each in found if self.holds(each) and _may_be_a_page(each)]
        return Page(Visit(address=address, listed=listed, unless=unless, links=links), suffix, data)

    def _get(self, url: str, headers: Mapping[str, str] = {}) -> tuple[httpx2.Response, bytes]:
        """Raises Withheld if there is no such public page, and ValueError if that is not known."""
        for _ in range(10):
            if urlsplit(url).netloc.lower() != self._host:
                raise Withheld(f"it leads to another host: {url}")
            if not self._robots.can_fetch(url, AGENT):
                raise Withheld("robots.txt does not allow it")
            time.sleep(self._robots.crawl_delay(AGENT) or 0)
            try:
                with self._client.stream(
                    "GET", url, headers={"User-Agent": AGENT, **headers}, timeout=TIMEOUT_SECONDS
                ) as response:
                    if response.has_redirect_location:
                        url = urljoin(url, response.headers["location"])
                        continue
                    status, data = response.status_code, bytearray()
                    if status >= 400:
                        is_absent = status in (404, 410) or (
                            status in (401, 403) and url.endswith((".txt", ".xml"))
                        )
                        raise (Withheld if is_absent else ValueError)(f"HTTP {status}")
                    for piece in response.iter_bytes():
                        data += piece
                        if len(data) > LARGEST_MB * 2**20:
                            raise ValueError(f"it is over {LARGEST_MB} MB")
                    return response, bytes(data)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise ValueError(f"the fetch failed ({error or type(error).__name__})") from None
        raise ValueError("it redirects in a circle")


def _suffix(content_type: str) -> str:
    return next((suffix for word, suffix in SUFFIXES.items() if word in content_type), "")


def _may_be_a_page(url: str) -> bool:
    kind = mimetypes.guess_type(urlsplit(url).path)[0] or ""
    return not re.match("image|video|audio|font|.*(css|javascript|zip|tar)", kind)
