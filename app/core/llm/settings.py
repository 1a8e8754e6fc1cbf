from app.core.config import Config


class Budget(Config):
    pass


class ModelSettings(Config):
    pass
