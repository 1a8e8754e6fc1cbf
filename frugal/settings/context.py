from pydantic import Field

from frugal.settings.base import Config


class ContextSettings(Config):
    window: int = Field(default=8000, ge=500)  # tokens of messages, the system message included
    keep_messages: int = Field(default=6, ge=1)  # word for word, unless the window forbids it
    top_rows: int = Field(default=5, ge=1)  # of a ranked result
    summary_tokens: int = Field(default=150, ge=20)  # about 200 characters of Chinese
    facts_tokens: int = Field(default=250, ge=100)
    words_tokens: int = Field(default=600, ge=100)  # of the customer's folded messages
    # These two override what is known and learned of the provider's cache.
    cache_seconds: float | None = Field(default=None, ge=0)  # how long it keeps an idle prefix
    cache_min_tokens: int | None = Field(default=None, ge=0)  # the shortest prefix that it caches
    # Fixed triggers. With either set, prices no longer decide when to fold.
    fold_at_tokens: int | None = Field(default=None, ge=1)
    fold_every_messages: int | None = Field(default=None, ge=1)
