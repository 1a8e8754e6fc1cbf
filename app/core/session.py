"""What a node, a tool or a lookup is handed: the services, and whom it works for."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from app.core.errors import FrugalError, ToolError
from app.core.messages import Message, to_json, tool_call
from app.core.settings import SAMPLE_SHOP, ShopSettings
from app.core.text import Language

if TYPE_CHECKING:
    from app.core.kit import Kit
    from app.core.llm.meter import Tab

LONGEST_RESULT = 2_000_000


@dataclass(frozen=True)
class Identity:
    """Set by the server's authentication or the CLI's flags, and by nothing else."""

    shop: str = SAMPLE_SHOP
    customer: str | None = None
    role: Literal["customer", "staff"] = "customer"
    name: str = "staff"  # of a member of staff, for the audit trail

    def __post_init__(self) -> None:
        if not self.shop or "/" in self.shop:
            raise FrugalError(f"{self.shop!r} cannot name a shop. Choose a name without a slash.")


@dataclass
class Session:
    kit: "Kit"
    who: Identity
    thread: str
    tab: "Tab"  # model calls are charged to it
    language: Language
    action_key: str | None = None  # while a risky tool runs: the same on every retry
    fetched: list[Message] = field(default_factory=list)  # calls that code made, and results

    @property
    def shop(self) -> ShopSettings:
        return self.kit.settings.shop(self.who.shop)

    @property
    def place(self) -> dict[str, Any]:
        """The key of this conversation's rows."""
        return {"shop": self.who.shop, "thread": self.thread}

    def say(self, phrase: str, /, **values: object) -> str:
        return self.kit.rules.say(phrase, self.language, **values)

    async def fetch(self, name: str, /, **arguments: Any) -> Any:
        """Call a tool on the model's behalf. The call and its result, or its refusal (which is
        raised again), enter the transcript as if the model had asked."""
        try:
            result = await self.kit.tools[name].run(self, arguments)
        except ToolError as refusal:
            self.record(name, arguments, refusal)
            raise
        self.record(name, arguments, result)
        return result

    def record(self, name: str, arguments: dict[str, Any], result: Any) -> None:
        """As `fetch`, for a result that is already at hand."""
        call = tool_call(name, arguments)
        asked = {"role": "assistant", "content": None, "tool_calls": [call]}
        self.fetched += [{**asked, "meta": {"by_code": True}}, result_message(call, result)]


def result_message(call: dict[str, Any], result: Any) -> Message:
    """A tool's result, or its refusal, as a message."""
    meta = {"tool": call["function"]["name"]}
    if isinstance(result, ToolError):
        meta["failed"], result = True, {"error": str(result)}
    try:
        content = (
            result.encode(errors="replace").decode() if isinstance(result, str) else to_json(result)
        )
    except TypeError as error:
        return result_message(call, ToolError(f"The result is not usable as JSON: {error}."))
    if len(content) > LONGEST_RESULT:
        too_long = f"The result is over {LONGEST_RESULT:,} characters. Ask for less."
        return result_message(call, ToolError(too_long))
    return {"role": "tool", "tool_call_id": call["id"], "content": content, "meta": meta}
