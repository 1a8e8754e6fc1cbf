"""Your business. Describe it in prompt.md, and add each tool here, under `@tools.add(...)`."""

from pathlib import Path

from frugal import Domain, Registry

tools = Registry()

domain = Domain(prompt=Path(__file__).with_name("prompt.md").read_text("utf-8-sig"), tools=tools)
