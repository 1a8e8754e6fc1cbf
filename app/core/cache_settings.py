from app.core.config import Config


class CacheSettings(Config):
    similarity: float = 0.92
    seconds: float = 300
    entries: int = 1000


class BatchSettings(Config):
    size: int = 5
    seconds: float = 2
