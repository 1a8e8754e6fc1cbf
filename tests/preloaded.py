"""What is slow to load and the same in every process. See processes.py."""

import gc
import os
from functools import cache
from importlib import import_module

from frugal.context import tokens
from frugal.locales import identify

LIBRARIES = (
    "genai_prices",
    "langchain_openai",
    "langgraph.checkpoint.sqlite.aio",
    "langgraph.graph",
    "mcp",
    "openai.resources.chat",
    "openai.resources.responses",
    "sqlalchemy.dialects.postgresql",
    "tests.processes",
    "typer",
)

gc.disable()
for name in LIBRARIES:
    import_module(name)
identify.model()
if os.getenv("TIKTOKEN_CACHE_DIR"):
    tokens.load()
else:
    tokens._fetch_once = cache(lambda: None)  # estimate, rather than download
gc.freeze()
gc.enable()
