"""Fetches a help site's pages: those in its sitemap, or else those that its links lead to."""

import re
import time
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from mimetypes import guess_type
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import httpx2
from lxml import etree  # type: ignore[import-untyped]
from protego import Protego

from frugal.errors import FrugalError
from frugal.files.importing import ImportJob
from frugal.knowledge import pages
from frugal.knowledge.articles import READER, Article, Visit
from frugal.knowledge.documents import Source
from frugal.knowledge.publishing import Withheld

AGENT = "frugal-agent"
MOST_PAGES, MOST_SITEMAPS, LARGEST_MB, TIMEOUT_SECONDS = 5000, 100, 20, 20
SUFFIXES = {"html": ".html", "pdf": ".pdf", "wordprocessingml": ".docx"}  # by content type
CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_NOT_A_PAGE = re.compile("image|video|audio|font|.*(css|javascript|zip|tar)")


class Site:
    def __init__(self, job: ImportJob, stored: Mapping[str, Article]) -> None:
        self._url, self._progress, self._stored = urldefrag(job.url).url, job.progress, stored
        self._host = urlsplit(job.url).netloc.lower()
        # /help means the folder /help/, and so does /help/index.html.
        self._folder = re.sub(r"/[^/]*\.[a-z]+$|/?$", "/", urlsplit(job.url).path, count=1)
        self._client = httpx2.Client(headers={"User-Agent": AGENT}, timeout=TIMEOUT_SECONDS)
        self._client.event_hooks["request"].append(self._before_request)
        self._robots = Protego.parse("")
        self._has_gaps = False  # something failed, so pages may have been missed

    def holds(self, article: Article) -> bool:
        return self._is_under(article["name"])

    def sources(self) -> Iterator[tuple[str, Source | Exception]]:
        with self._client:
            rules = self._get_if_there("/robots.txt").decode("utf-8-sig", "replace")
            self._robots = Protego.parse(rules)
            if self._has_gaps:
                raise FrugalError(f"Cannot fetch robots.txt of {self._host}. Nothing was changed.")
            listed = self._sitemap()
            queue = list(seen := dict.fromkeys(listed or [self._url]))
            for done, url in enumerate(queue):
                if done == MOST_PAGES:
                    self._has_gaps, queue = True, queue[:done]
                    yield "the other pages", ValueError(f"the limit is {MOST_PAGES:,} pages")
                    break
                if done % 25 == 0:
                    self._progress(f"Fetched {done:,} of {len(queue):,} pages found")
                try:
                    visit, source = self._fetch(url, listed.get(url, ""))
                except ValueError as error:
                    self._has_gaps |= not isinstance(error, Withheld)
                    yield url, error
                    continue
                yield url, source._replace(visit=visit)
                links = [] if listed else [each for each in visit["links"] if each not in seen]
                seen |= dict.fromkeys(links)
                queue += [each for each in links if self._robots.can_fetch(each, AGENT)]
        for url in sorted(self._stored.keys() - queue) if self._has_gaps else ():
            if self._is_under(url):
                yield url, ValueError("it was not reached, as another fetch failed")

    def _is_under(self, url: str) -> bool:
        parts = urlsplit(url)
        is_in_folder = unquote(f"{parts.path}/").startswith(unquote(self._folder))
        return is_in_folder and parts.netloc.lower() == self._host

    def _sitemap(self) -> dict[str, str]:
        """Each page under the address, and when the site says that it last changed."""
        usual = [urljoin(self._url, f"{folder}sitemap.xml") for folder in (self._folder, "/")]
        given = [self._url] if self._url.endswith(".xml") else []
        queue, listed = list(dict.fromkeys([*given, *self._robots.sitemaps, *usual])), {}
        for url in queue:
            data = self._get_if_there(url)
            with suppress(zlib.error):  # it may be compressed
                data = zlib.decompressobj(31).decompress(data, 50 * 2**20)
            with suppress(etree.XMLSyntaxError):  # some sites answer any address with a page
                for entry in etree.fromstring(data.strip()).iterfind("*[{*}loc]"):
                    link = urljoin(url, entry.findtext("{*}loc").strip())
                    if entry.tag.endswith("url") and self._is_under(link):
                        listed[link] = entry.findtext("{*}lastmod", "").strip()
                    elif entry.tag.endswith("sitemap") and len(queue) < MOST_SITEMAPS:
                        queue.append(link)
        return listed

    def _fetch(self, url: str, listed: str) -> tuple[Visit, Source]:
        before = self._stored[url].get("visit") if url in self._stored else None
        before = before if before and before["reader"] == READER else None
        if before and listed and before["listed"] == listed:
            return before, Source(url, None)
        response, data = self._get(url, before["unless"] if before else {})
        if before and response.status_code == 304:
            return before | {"listed": listed}, Source(url, None)
        address, kind = str(response.url), response.headers.get("content-type", "text/html")
        suffix = next((suffix for word, suffix in SUFFIXES.items() if word in kind), "")
        if not (suffix and self._is_under(address)):
            raise Withheld(f"it leads to {address}" if suffix else f"it is {kind}")
        links = []
        if suffix == ".html":
            data = pages.decode(data, response.charset_encoding).encode(errors="replace")
            page = pages.parse(data.decode())
            page.make_links_absolute(address, handle_failures="discard")
            for link in dict.fromkeys(urldefrag(each).url for each in page.xpath("//a/@href")):
                if self._is_under(link) and not _NOT_A_PAGE.match(guess_type(link)[0] or ""):
                    links.append(link)
        said = response.headers
        unless = {CONDITIONS[name]: said[name] for name in CONDITIONS if name in said}
        visit = Visit(reader=READER, listed=listed, unless=unless, links=links)
        return visit, Source(url, data, suffix, url=address)

    def _get_if_there(self, path: str) -> bytes:
        """A site may hide a missing file behind any status that blames the request."""
        try:
            return self._get(urljoin(self._url, path), {}, absent=range(400, 429))[1]
        except ValueError as error:
            if not isinstance(error, Withheld):
                self._has_gaps = True
                self._progress(f"Cannot fetch {path}: {error}")
            return b""

    def _get(
        self, url: str, headers: Mapping[str, str], absent: Container[int] = (404, 410)
    ) -> tuple[httpx2.Response, bytes]:
        """Raises Withheld if there is no such public page, and ValueError if that is not known."""
        try:
            with self._client.stream("GET", url, headers=headers, follow_redirects=True) as reply:
                status, data = reply.status_code, bytearray()
                if status >= 400:
                    raise (Withheld if status in absent else ValueError)(f"HTTP {status}")
                for piece in reply.iter_bytes():
                    data += piece
                    if len(data) > LARGEST_MB * 2**20:
                        raise ValueError(f"it is over {LARGEST_MB} MB")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ValueError(f"the fetch failed: {error!r}") from None
        return reply, bytes(data)

    def _before_request(self, request: httpx2.Request) -> None:
        """Called for each redirect too."""
        if urlsplit(url := str(request.url)).netloc.lower() != self._host:
            raise Withheld(f"it leads to another host: {url}")
        if not self._robots.can_fetch(url, AGENT):
            raise Withheld("robots.txt does not allow it")
        time.sleep(self._robots.crawl_delay(AGENT) or 0)
