"""`dspur cis`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer, table_file
from dspur.options.sets import CisOptions

_TABLES = {"genes": "genes", "pairs": "pairs", "signals": "independent"}  # flag: attribute


@click.command()
@flags.design
@click.option(
    "--response",
    "y",
    metavar="FILE",
    type=flags.file,
    required=True,
    help="The phenotypes: a BED with four or six leading columns, and then the samples.",
)
@click.option(
    "--window",
    type=float,
    metavar="BASES",
    help="How far from a phenotype a variant may lie. [default: 1000000]",
)
@click.option(
    "--fdr", type=float, metavar="RATE", help="The false discovery rate of genes. [default: 0.05]"
)
@click.option(
    "--groups",
    metavar="FILE|NAME",
    help="Each phenotype's gene: a file of two columns, or a leading column of the BED.",
)
@click.option("--independent", is_flag=True, help="Find each gene's independent signals too.")
@click.option("--genes", metavar="FILE", help="Write a row for each gene: .tsv, .csv or .parquet.")
@click.option("--pairs", metavar="FILE", help="Write the significant pairs.")
@click.option("--signals", metavar="FILE", help="Write the independent signals; finds them too.")
@click.option("--export", metavar="FILE", help="Write every pair, best as .parquet.")
@flags.shared(CisOptions)
@flags.output
def cis(design: tuple[str, ...], **given: Any) -> None:
    """Map cis-QTLs: each gene against its nearby variants, at a false discovery rate."""
    from dspur.data import exporting

    files = {table: file for flag, table in _TABLES.items() if (file := table_file(given, flag))}
    given["independent"] |= "independent" in files

    def scan_and_write(*arguments: Any, **keywords: Any) -> object:
        result = dspur.cis_scan(*arguments, **keywords)
        for table, file in files.items():
            exporting.write(file, [getattr(result, table)])
        return result

    answer(scan_and_write, design, given)
