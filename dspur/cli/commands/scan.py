"""`dspur scan`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer
from dspur.options.sets import ScanOptions


@click.command()
@flags.design
@flags.response
@click.option(
    "--top", type=int, metavar="N", help="Features to keep beside the significant. [default: 1000]"
)
@click.option(
    "--export", metavar="FILE", help="Write every feature to a .tsv, .csv or .parquet file."
)
@flags.shared(ScanOptions)
@flags.output
def scan(design: tuple[str, ...], **given: Any) -> None:
    """Find the study's own genome-wide threshold, and its hits."""
    answer(dspur.association_scan, design, given)
