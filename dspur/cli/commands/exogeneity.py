"""`dspur exogeneity`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer
from dspur.options.sets import LinearTestOptions


@click.command()
@flags.design
@flags.response
@flags.selected
@click.option(
    "--residuals",
    metavar="FILE",
    type=flags.file,
    help="Residuals of your own fit, for --response.",
)
@click.option(
    "--rescale/--no-rescale", default=None, help="Use partial correlations. [default: yes]"
)
@flags.shared(LinearTestOptions)
@flags.output
def exogeneity(design: tuple[str, ...], **given: Any) -> None:
    """Test that a sparse model's error is uncorrelated with every feature."""
    answer(dspur.exogeneity_test, design, given)
