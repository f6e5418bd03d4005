"""`dspur path`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer
from dspur.options.sets import LinearTestOptions


@click.command()
@flags.design
@flags.response
@click.option("--penalty", type=click.Choice(["lasso", "scad"], False), help="[default: lasso]")
@flags.max_size
@flags.shared(LinearTestOptions)
@flags.output
def path(design: tuple[str, ...], **given: Any) -> None:
    """Follow a LASSO or SCAD path until it fits no better than chance."""
    answer(dspur.chance_path, design, given)
