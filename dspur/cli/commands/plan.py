"""`dspur plan`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import Output, keywords, stated
from dspur.errors import InputError
from dspur.options.keywords import declared
from dspur.options.sets import ConvertOptions
from dspur.options.shared import Level

_OWN = ("correlation", "n", "power", "size", *declared(Level))


@click.command()
@click.argument("pilot", nargs=-1)
@click.option("--p", type=float, metavar="P", help="With no PILOT: the independent features.")
@click.option(
    "--correlation",
    "--r",
    type=float,
    required=True,
    metavar="R",
    help="The true model's multiple correlation with the response.",
)
@click.option("--n", type=float, metavar="N", help="Give the power of this many samples.")
@click.option("--power", type=float, help="The power to aim for [default: 0.8].")
@click.option("--size", type=int, metavar="S", help="The true model's features [default: 1].")
@flags.shared(Level)
@flags.shared(ConvertOptions)
@flags.output
def plan(pilot: tuple[str, ...], p: float | None, **given: Any) -> None:
    """Find the samples that a study needs, or its power.

    PILOT is a design like the one to come, which gives the effective number of features.
    """
    from dspur.analyses.planning import pilot_null

    if bool(pilot) == (p is not None):
        raise InputError("Give either --p or a PILOT design.")
    output = Output.taken_from(given)
    own = stated({name: given.pop(name) for name in _OWN})
    with keywords(given) as reading:
        features = pilot_null(list(pilot), **reading) if pilot else p
    output.show(dspur.plan_study(features, **own))
