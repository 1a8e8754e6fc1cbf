"""What a request to the LangGraph API may say. The gate passes on only what is parsed here."""

import re
import uuid
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
)
from starlette.exceptions import HTTPException

from frugal.errors import first_fault
from frugal.messages import text_of

MOST_MESSAGES = 10
UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def _as_message(value: Any) -> Any:
    """Expand LangChain's shorthands for a message: a string, and a (role, content) pair."""
    if isinstance(value, list) and len(value) == 2:
        return {"role": value[0], "content": value[1]}
    return {"role": "user", "content": value} if isinstance(value, str) else value


def _as_text(content: Any) -> Any:
    """Of content blocks, the agent reads only the words."""
    are_blocks = isinstance(content, list) and all(isinstance(each, dict) for each in content)
    return text_of({"content": content}, "[attachment]") if are_blocks else content


def _language_tag(value: Any) -> str | None:
    """It is only a hint, so it never refuses a message. "es_ES.UTF-8" is taken as "es-ES"."""
    tag = re.match(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}\b", str(value).replace("_", "-"))
    return tag[0] if tag else None


def _own_id(given: str | None) -> str:
    """Every message gets an id, so that a retried run does not store it twice. An id of 32
    hex digits gains dashes: replies have such ids, and the message would replace one."""
    if given and not re.fullmatch("[0-9a-f]{32}", given):
        return given
    return str(uuid.UUID(given) if given else uuid.uuid4())


def _public(asked: list[str]) -> list[str]:
    return [each for each in CHANNELS if each in asked] or ["lifecycle"]


# PostgreSQL cannot store NUL.
Text = Annotated[str, BeforeValidator(lambda v: v.replace("\0", "") if isinstance(v, str) else v)]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
Id = Annotated[Text, Field(max_length=100)]
Ignored = Annotated[Any, Field(exclude=True)]  # ordinary clients send it, and it has no effect
# No setting may be given. Clients repeat the thread's id here, and name a checkpoint.
Empty = Annotated[
    dict[Literal["configurable"], dict[Literal["thread_id", "checkpoint_id"], Any]] | None,
    Field(exclude=True),
]
# The other modes carry each node's input, which is the private state.
Mode = Literal["values", "messages", "messages-tuple", "updates", "custom"]
# Likewise for event streams. Clients ask for `tools` and `checkpoints` too, and go without.
CHANNELS = "values", "messages", "lifecycle", "input"


class Press(BaseModel):
    """A button's yes or no to a prompt, to a waiting action, or to a hand-off."""

    to: Id
    yes: bool


class Extras(BaseModel):
    language: Annotated[str | None, BeforeValidator(_language_tag)] = None
    answer: Press | None = None


class Message(BaseModel):
    role: Literal["user", "human"] = Field(validation_alias=AliasChoices("role", "type"))
    content: Annotated[Text, BeforeValidator(_as_text)]
    id: Annotated[Id | None, AfterValidator(_own_id)] = Field(None, validate_default=True)
    additional_kwargs: Extras | None = None

    @property
    def is_hand_off(self) -> bool:
        return (self.additional_kwargs or Extras()).answer == Press(to="hand_off", yes=True)


AnyMessage = Annotated[Message, BeforeValidator(_as_message)]


class Body(BaseModel, extra="forbid"):
    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body or b"{}")
        except ValidationError as error:
            is_forbidden = error.errors()[0]["type"] in ("extra_forbidden", "literal_error")
            detail = f"The request is not accepted: {first_fault(error)[:400]}."
            raise HTTPException(403 if is_forbidden else 422, detail) from None

    def for_server(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Input(Body):
    messages: Annotated[list[AnyMessage], Field(max_length=MOST_MESSAGES), OneOrMore] = []
    context: Empty = None


class Start(Body):
    """What starts a run, as the command `run.start` gives it."""

    assistant_id: Text
    input: Annotated[Input, BeforeValidator(lambda given: given or {})] = Input()
    config: Empty = None
    context: Empty = None
    metadata: Ignored = None
    multitask_strategy: Ignored = None
    multitaskStrategy: Ignored = None


class Run(Start):
    command: dict[Literal["resume"], Any] | None = None  # for staff alone
    stream_mode: Annotated[list[Mode], OneOrMore] | None = None
    stream_resumable: bool | None = None
    if_not_exists: Literal["create", "reject"] | None = None
    checkpoint: Ignored = None  # a customer's thread only goes forward
    stream_subgraphs: Ignored = None
    durability: Ignored = None
    on_disconnect: Ignored = None

    def for_server(self) -> dict[str, Any]:
        # Everything is in the database as it happens, so one checkpoint a run is enough.
        fixed = {"durability": "exit", "multitask_strategy": "enqueue", "on_disconnect": "continue"}
        unwanted = {"input"} if self.command else None
        return self.model_dump(exclude_none=True, exclude=unwanted) | fixed


class Respond(Body):
    """Staff's answer to an approval, as the command `input.respond` gives it."""

    response: Any
    interrupt_id: Text | None = None
    namespace: list[Text] | None = None
    config: Empty = None
    metadata: Ignored = None


class Command(Body):
    """A command of the protocol that `useStream` speaks."""

    id: int
    method: Literal["run.start", "input.respond"]
    params: Start | Respond

    def for_server(self) -> dict[str, Any]:
        # The gate checks `params`, so they say what is done.
        method = "run.start" if isinstance(self.params, Start) else "input.respond"
        return super().for_server() | {"method": method}


class Subscription(Body):
    channels: Annotated[list[str], AfterValidator(_public)]
    namespaces: list[list[Text]] | None = None
    depth: int | None = None
    since: int | None = None


class NewThread(Body):
    thread_id: Annotated[str, Field(pattern=f"^{UUID}$")] | None = None
    metadata: Annotated[dict[Text, Text | float | None], Field(max_length=32)] | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None


class Search(Body):
    metadata: Any = None
    graph_id: Any = None
    ids: Any = None
    status: Any = None
    limit: Any = None
    offset: Any = None
    sort_by: Any = None
    sort_order: Any = None
    select: Any = None


class History(Body):
    limit: Annotated[int, Field(le=1000)] = 10
    before: Any = None
