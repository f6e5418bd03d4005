"""`dspur check`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer
from dspur.options.sets import DiscoveryOptions


@click.command()
@flags.design
@flags.response
@flags.selected
@click.option(
    "--select", type=click.Choice(["lasso", "scad"], False), help="Select with this penalty first."
)
@click.option(
    "--prespecified", is_flag=True, help="The selection was fixed in advance, not searched for."
)
@flags.max_size
@flags.shared(DiscoveryOptions)
@flags.output
def check(design: tuple[str, ...], **given: Any) -> None:
    """Test whether selected features beat chance.

    Without --selected or --select, dspur searches for the best few itself.
    """
    answer(dspur.discovery_test, design, given)
