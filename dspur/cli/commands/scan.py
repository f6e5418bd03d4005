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
@click.option(
    "--export-format",
    type=click.Choice(["table", "gwas-ssf"], case_sensitive=False),
    help="gwas-ssf is the GWAS Catalog's, with a file for each response. [default: table]",
)
@click.option(
    "--clump-kb", type=float, metavar="KB", help="A locus's reach from its lead. [default: 250]"
)
@click.option(
    "--clump-r2", type=float, metavar="R2", help="The least r² with a lead. [default: 0.5]"
)
@flags.shared(ScanOptions)
@flags.output
def scan(design: tuple[str, ...], **given: Any) -> None:
    """Find the study's own genome-wide threshold, and its hits."""
    answer(dspur.association_scan, design, given)
