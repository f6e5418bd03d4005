"""`dspur report`."""

from pathlib import Path
from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import Output


@click.command()
@click.argument("store")
@click.option(
    "--html",
    metavar="FILE",
    callback=flags.ending(".html", ".htm"),
    help="Write a self-contained page.",
)
@flags.output
def report(store: str, html: str | None, **given: Any) -> None:
    """Show the result in a store, or write it as a page."""
    result = dspur.load(store)
    if html:
        Path(html).write_text(result.to_html(), encoding="utf-8")
    Output.taken_from(given).show(result)
