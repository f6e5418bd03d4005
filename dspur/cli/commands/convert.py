"""`dspur convert`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import keywords
from dspur.options.sets import ConvertOptions


@click.command()
@click.argument("source", nargs=-1, required=True)
@click.argument("store")
@flags.shared(ConvertOptions)
def convert(source: tuple[str, ...], store: str, **given: Any) -> None:
    """Write a design once to a compact Zarr store."""
    with keywords(given) as options:
        design = dspur.convert(list(source), store, **options)
    n, p = design.shape
    click.echo(f"Wrote {n:,} samples × {p:,} features to {design.name}.")
