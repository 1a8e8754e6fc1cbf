"""The services of one process for one domain. Each is made when it is first used."""

from functools import cached_property
from typing import TYPE_CHECKING

from app.core.domain import load_domain
from app.core.registry import Registry
from app.core.rules import CORE_FILES, Rules
from app.core.settings import Settings
from app.core.storage import Database

if TYPE_CHECKING:
    from app.core.llm.client import Models


class Kit:
    def __init__(self, settings: Settings, domain: str = "shop") -> None:
        self.settings = settings
        self.name = domain
        self.domain = load_domain(domain)
        self.db = Database(settings.database)
        self.rules = Rules([*CORE_FILES, *filter(None, [self.domain.rules])])
        self.tools = Registry(self.domain.tools)

    @cached_property
    def models(self) -> "Models":
        from app.core.llm.client import Models

        return Models(self.settings, self.db, self.domain.stand_in)
