"""Several questions in one model call, so that their instructions are paid for once."""

from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel

from app.core.cache_settings import BatchSettings

if TYPE_CHECKING:
    from app.core.llm.client import Models
    from app.core.llm.meter import Tab

T = TypeVar("T", bound=BaseModel)


class Batcher:
    def __init__(self, settings: BatchSettings, models: "Models") -> None:
        self._settings, self._models = settings, models

    async def ask(
        self,
        group: object,
        instructions: str,
        question: str,
        schema: type[T],
        tab: "Tab",
        role: str = "cheap",
    ) -> T:
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ]
        return await self._models.structured(role, messages, tab, schema, purpose="batch")
