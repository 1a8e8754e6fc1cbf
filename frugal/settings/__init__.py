"""Settings: secrets and places come from the environment or `.env`, the rest from one TOML file."""

import os
import secrets
import uuid
from contextlib import suppress
from datetime import tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from dotenv import load_dotenv
from pydantic import Field

from frugal.errors import FrugalError
from frugal.settings.base import Config, toml_in, validated
from frugal.settings.context import ContextSettings
from frugal.settings.domain import DomainSettings, lines_for_risky
from frugal.settings.learning import LearningSettings
from frugal.settings.models import Budget, ModelSettings, Url, zone_named
from frugal.settings.shop import ShopSettings
from frugal.text import is_drawn

SAMPLE_SHOP = "sample"
SEE_DOCS = "See docs/configuration.md."

Layer = Literal["free", "prefetch", "cache", "routing", "context", "schemas"]
_usual_shop = lru_cache(ShopSettings)  # making one copies all of its defaults


class CacheSettings(Config):
    similarity: float = Field(default=0.92, gt=0, le=1)
    seconds: float = Field(default=300, gt=0)
    entries: int = Field(default=1000, ge=1)


class BatchSettings(Config):
    size: int = Field(default=5, ge=1)
    seconds: float = Field(default=2, ge=0)


class Settings(Config):
    """All that `frugal.toml` and the environment set."""

    home: Path = Path(".frugal")
    folder: Path = Path()  # of the settings file; paths in that file start here
    database_url: str = Field(default="", repr=False)
    public_url: Url = "http://127.0.0.1:2024"  # for links
    models: ModelSettings = ModelSettings()
    budget: Budget = Budget()
    context: ContextSettings = ContextSettings()
    cache: CacheSettings = CacheSettings()
    learning: LearningSettings = LearningSettings()
    batch: BatchSettings = BatchSettings()
    max_steps: int = Field(default=25, ge=2)  # model calls in one tool loop
    max_message_chars: int = Field(default=32_000, ge=1)
    # In the state's `messages`, under your own checkpointer. A server keeps the most, for its UIs.
    messages_kept: int = Field(default=4, ge=2, le=20)
    without: frozenset[Layer] = frozenset()  # saving layers that are switched off
    mask_cards: bool = True  # payment cards in customers' messages, on arrival
    control_group: float = Field(default=0, ge=0, le=0.5)  # of threads, run with every saving off
    shops: dict[str, ShopSettings] = {}
    domains: dict[str, dict[str, Any]] = {}

    def shop(self, name: str) -> ShopSettings:
        return self.shops.get(name) or _usual_shop()

    def is_control(self, shop: str, thread: str) -> bool:
        """Whether the thread is in the control group, which has every saving off."""
        return is_drawn(f"control/{shop}/{thread}", self.control_group)

    def timezone(self, shop: str) -> tzinfo:
        name = self.shop(shop).timezone or (self.shop(shop).budget or self.budget).timezone
        return zone_named(name)

    def domain(self, name: str) -> DomainSettings:
        if "risky" in (table := self.domains.get(name, {})):
            raise FrugalError(lines_for_risky(name, table["risky"]))
        return validated(DomainSettings, table, f"domains.{name}.", SEE_DOCS)

    def secret(self) -> str:
        """What signs tokens and notifications: FRUGAL_SECRET or, for `langgraph dev` alone, a
        random one that is kept beside the database."""
        if secret := os.getenv("FRUGAL_SECRET"):
            if len(secret) < 32:
                raise FrugalError("FRUGAL_SECRET needs 32 characters. Try `openssl rand -hex 32`.")
            return secret
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        kept, draft = self.home / "dev-secret", self.home / f"dev-secret.{uuid.uuid4()}"
        if not kept.exists():
            draft.touch(0o600)
            draft.write_text(secrets.token_hex(32))
            with suppress(FileExistsError):  # two may start at once, and must end up with the same
                kept.hardlink_to(draft)
            draft.unlink()
        return kept.read_text()

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.home / 'frugal.db'}"


def load_settings() -> Settings:
    """From `.env`, the environment and frugal.toml. Raises FrugalError for a bad value."""
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FrugalError(".env is not UTF-8 text. Save it as UTF-8.") from None
    path = Path(os.getenv("FRUGAL_CONFIG") or "frugal.toml")
    values = toml_in(path) if os.getenv("FRUGAL_CONFIG") or path.exists() else {}
    values["home"] = Path(os.getenv("FRUGAL_HOME") or ".frugal").expanduser().absolute()
    values["folder"] = path.absolute().parent
    values["database_url"] = os.getenv("FRUGAL_DATABASE_URL", "")
    return validated(Settings, values, f"{path}: ", SEE_DOCS)
