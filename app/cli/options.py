"""What the commands share. Command modules import anything heavy inside the command, so that
`frugal --help` is instant."""

import json
from typing import Annotated

import typer

Shop = Annotated[str, typer.Option("--shop", help="The shop to work in.")]
DomainName = Annotated[str, typer.Option("--domain", help="A folder under app/domains/.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")]


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, default=str), flush=True)


def note(text: str) -> None:
    """Progress and cost go to stderr, so that stdout can be piped."""
    typer.secho(text, err=True, dim=True)
