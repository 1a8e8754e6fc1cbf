"""A `[domains.NAME]` table. It is a whole domain, or adds to the folder of that name."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, model_validator

from frugal.settings.base import Config
from frugal.settings.shop import PageSettings
from frugal.text import digest_of

Needs = Literal["nothing", "customer", "staff", "never"]

SCRIPTS = ".py", ".js", ".mjs", ".ts"  # such an argument tells two commands apart in a message


class Server(Config):
    """`${NAME}` in any of these texts is read from the environment."""

    kind: ClassVar[str]
    short_form: ClassVar[str]  # the key that a plain string stands for

    url: str | None = Field(default=None, pattern=r"^(https?://\S+|\$\{\w+\}\S*)$", repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    timeout: float = Field(default=20, gt=0)  # seconds, to connect or to answer a call

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {cls.short_form: given} if isinstance(given, str) else given

    @property
    def label(self) -> str:
        """For messages. The rest of a URL or a command may hold a secret."""
        return _host(str(self.url))

    @property
    def name(self) -> str:
        """Tells apart two servers on one host. It stays the same when a `${SECRET}` changes."""
        written = self.model_dump_json(exclude={"timeout"}, exclude_defaults=True)
        return f"{self.kind} {self.label} #{digest_of(written, 6)}"


class McpServer(Server):
    kind, short_form = "MCP", "url"

    command: str | None = None
    args: list[str] = Field(default=[], repr=False)
    env: dict[str, str] = Field(default={}, repr=False)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either a url or a command")
        return self

    @property
    def label(self) -> str:
        script = [Path(each).name for each in self.args if each.endswith(SCRIPTS)][:1]
        return " ".join([Path(self.command).name, *script]) if self.command else super().label


class OpenApiServer(Server):
    kind, short_form = "OpenAPI", "spec"

    spec: str = Field(min_length=1, repr=False)  # the document's URL or file

    @property
    def label(self) -> str:
        return _host(self.url or self.spec)


class ToolSettings(Config):
    """A `[domains.NAME.tools.TOOL]` table. `Tool` says what each key means."""

    needs: Needs | None = None
    amount: str | None = Field(default=None, min_length=1)
    says: dict[str, str] = {}
    fixed: dict[str, Any] = Field(default={}, repr=False)
    signs_in: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.signs_in and self.needs in ("customer", "staff"):
            raise ValueError("a tool that signs in needs nothing, so remove `needs`")
        if "${" in str(self.fixed):  # staff and tracers see a call's arguments
            raise ValueError("`fixed` takes no secrets. Put them in a server's `headers` or `url`")
        return self


class DomainSettings(Config):
    model_config = ConfigDict(extra="allow")  # a domain with Python code may have keys of its own

    prompt: Path | None = None
    page: PageSettings = PageSettings()
    mcp: list[McpServer] = []
    openapi: list[OpenApiServer] = []
    needs: Needs = "staff"  # for each write that does not say
    tools: dict[str, ToolSettings] = {}
    read_only: list[str] = []  # besides those that their server marks
    public: list[str] = []  # their results are the same for everyone, signed in or not
    ranked: list[str] = []
    customer_parameters: list[str] = []  # filled with the signed-in customer, in every tool


def lines_for_risky(domain: str, risky: Any) -> str:
    """What to write in place of the list `risky`, which let every unlisted write run at once."""
    names = risky if isinstance(risky, list) else [risky]
    lines = "".join(f'\ntools."{name}".needs = "staff"' for name in names)
    return (
        f"domains.{domain}.risky has been replaced. These lines do the same in its place:\n\n"
        f'needs = "nothing"{lines}\n\n'
        "Leave out the first, and every other write needs staff. See docs/tools.md."
    )


def _host(address: str) -> str:
    return urlsplit(address).netloc.rpartition("@")[2] or address.partition("?")[0]
