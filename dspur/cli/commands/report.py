"""`dspur report`."""

from pathlib import Path
from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import Output
from dspur.errors import InputError, listed


@click.command()
@click.argument("store")
@click.option(
    "--html",
    metavar="FILE",
    callback=flags.ending(".html", ".htm"),
    help="Write a self-contained page.",
)
@click.option("--column", metavar="NAME", help="Show only this response of several.")
@flags.output
def report(store: str, html: str | None, column: str | None, **given: Any) -> None:
    """Show the result in a store, or write it as a page."""
    output = Output.taken_from(given)
    result = dspur.load(store)
    if column is not None:
        results = result if isinstance(result, dspur.Results) else {result.response: result}
        names = {str(name): name for name in results}
        if column not in names:
            raise InputError(f"{store} has the responses {listed(names)}, not {column!r}.")
        result = results[names[column]]
    if html:
        Path(html).write_text(result.to_html(), encoding="utf-8")
    output.show(result)
