from app.core.config import Config


class ContextSettings(Config):
    window: int = 8000
    keep_messages: int = 6
    top_rows: int = 5
