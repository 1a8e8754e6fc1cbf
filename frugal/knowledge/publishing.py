"""What front matter or a helpdesk's export says of an article: whether it is public, and where."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import yaml

Fields = Mapping[str, Any]

# YAML or TOML between rules; JSON; and the bare lines that Pelican reads.
_FRONT_MATTER = re.compile(
    r"\s*(?:(?P<rule>---|\+\+\+|;;;)(?P<format>\w*) *\n(?P<ruled>.*?)\n(?:(?P=rule)|\.\.\.) *$"
    r'|(?P<json>\{\s*".*?^\})|(?P<bare>Title:.*?)\n\n)',
    re.DOTALL | re.MULTILINE,
)
_TRUE, _FALSE = "true|yes|on|1", "false|no|off|0"
_NOT_PUBLIC = r"drafts?|(un|not.?)published|archived|hidden|private|internal|unlisted|pending|trash"
# For each field, without case or punctuation, the values that keep an article from the public.
WITHHOLDING = {
    **dict.fromkeys(["draft", "isdraft", "hidden", "unlisted", "private", "internal"], _TRUE),
    **dict.fromkeys(["archived", "headless", "noindex"], _TRUE),
    **dict.fromkeys(["published", "ispublished", "publish", "public", "visible"], _FALSE),
    **dict.fromkeys(["status", "state"], _NOT_PUBLIC),
    "visibility": f"{_NOT_PUBLIC}|[2-9]",  # Freshdesk's folders are public at 1
    "usersegmentid": r"\d+",  # Zendesk's articles for signed-in users or staff
    "usersegmentids": r"\[.+\]",
    "permalink": "false",  # Eleventy
    "build": r".*'render': '?(never|false|link).*",  # Hugo
    "robots": r".*\bnoindex\b.*",
}
_LINKS = "htmlurl", "publicurl", "url", "link", "canonical", "canonicalurl", "permalink", "source"


class Withheld(ValueError):
    """The article is not for the public, so an earlier version of it must go too."""


def fields_of(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub(r"[\W_]", "", str(name).lower()): value for name, value in record.items()}


def front_matter(text: str) -> tuple[dict[str, Any], str]:
    found = _FRONT_MATTER.match(text)
    front = found and (found["ruled"] or found["json"] or found["bare"])
    if not (found and front and re.search(r"(?m)^\W*\w+\W* ?[:=]", front)):
        return {}, text  # there is none, or it is text between two rules
    is_toml = found["rule"] == "+++" or found["format"] == "toml"
    load = tomllib.loads if is_toml else partial(yaml.load, Loader=yaml.BaseLoader)
    try:
        return fields_of(load(front.expandtabs())), text[found.end() :]
    except (yaml.YAMLError, tomllib.TOMLDecodeError, AttributeError):
        raise ValueError(
            "its front matter cannot be read, and may mark a draft; put quotes round its values"
        ) from None


def check_public(fields: Fields) -> None:
    for name, values in WITHHOLDING.items():
        if name in fields and re.fullmatch(values, str(fields[name]).strip(), re.IGNORECASE):
            raise Withheld(f"it is not published ({name}: {fields[name]})")
    if str(fields.get("status")) == "1" and fields.keys() & {"description", "folderid"}:
        raise Withheld("it is not published (status: 1, which is Freshdesk's draft)")
    # Hugo and Jekyll hold a page back until its date. In an FAQ's table, that may be any date.
    for name in ("date", "publishdate", "expirydate") if "body" in fields else ():
        day = re.match(r"\d{4}-\d\d-\d\d", str(fields.get(name)))
        if day and (day[0] > date.today().isoformat()) != (name == "expirydate"):
            raise Withheld(f"it is not published today ({name}: {day[0]})")


def link(fields: Fields, name: str, base_url: str) -> str:
    """The article's own address, or else its slug or its file's path under the base URL."""
    given = [value for key in (*_LINKS, "slug") if isinstance(value := fields.get(key), str)]
    if own := next((each for each in given if re.fullmatch(r"https?://[^\s<>]+", each)), ""):
        return own
    path = re.sub(r"(?i)\.(md|mdx|markdown|rst)$", "", name)
    if rooted := [each for each in given if each.startswith("/")]:
        path = rooted[0]
    elif slug := fields.get("slug"):
        path = str(PurePosixPath(name).parent / str(slug))
    path = re.sub(r"(?i)(^|/)(_?index|readme)(\.html?)?$", r"\1", path)
    return base_url and f"{base_url.rstrip('/')}/{quote(path.lstrip('/'), '/%')}"


def records(value: Any, inherited: Fields) -> Iterator[dict[str, Any]]:
    """The articles anywhere in an export, each with its HTML under "body". An article is only as
    visible as its folder."""
    if isinstance(value, list):
        for each in value:
            yield from records(each, inherited)
    elif isinstance(value, dict):
        fields = {**fields_of(value), **inherited}
        # A folder has a name and a description too, and a site's search index has text.
        bodies = ["body", "content", "html", *["text"] * ("id" in fields)]
        bodies += ["description"] * ("title" in fields and "body" not in fields)
        body = next((fields[key] for key in bodies if isinstance(fields.get(key), str)), None)
        title = fields.get("title") or fields.get("name") or ""
        if body is not None and (title or fields.keys() & {"draft", "state"}):  # or it is a comment
            yield fields | {"title": str(title), "body": body}
            inner = [*(fields.get("translatedcontent") or {}).values(), fields.get("translations")]
        else:
            inner = list(value.values())
        limits = {
            name: fields[name]
            for name in ("visibility", "usersegmentid")
            if re.fullmatch(WITHHOLDING[name], str(fields.get(name)))
        }
        yield from records(inner, limits)
