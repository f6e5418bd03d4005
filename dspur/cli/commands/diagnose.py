"""`dspur diagnose`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer
from dspur.options.sets import DiagnoseOptions


@click.command()
@flags.design
@click.option("--size", type=int, metavar="S", help="The sparsity to assess. [default: 5]")
@flags.selected
@click.option("--cone", type=float, help="The restricted eigenvalue's constant. [default: 3]")
@flags.shared(DiagnoseOptions)
@flags.output
def diagnose(design: tuple[str, ...], **given: Any) -> None:
    """Measure the theory's conditions, and say which approximations to trust."""
    answer(dspur.diagnose, design, given)
