"""`dspur null`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import Output, answer, stated
from dspur.errors import InputError
from dspur.options.sets import NullOptions

_PLANNED = {"n", "p", "n_covariates"}
_EITHER = {"max_size", "alpha", "n_resamples", "rng"}


@click.command()
@click.argument("design", nargs=-1)
@click.option(
    "--n", type=float, metavar="N", help="With no DESIGN: the samples of a planned study."
)
@click.option("--p", type=float, metavar="P", help="With no DESIGN: its independent features.")
@click.option("--n-covariates", type=int, metavar="K", help="With no DESIGN: its covariates.")
@flags.response
@flags.max_size
@click.option("--studentised/--raw", default=None, help="The form of the multiplier bootstrap.")
@flags.shared(NullOptions)
@flags.output
def null(design: tuple[str, ...], **given: Any) -> None:
    """Show the best fit that chance gives, on a design or for --n and --p."""
    if design and _PLANNED.isdisjoint(stated(given)):
        answer(dspur.null_distribution, design, given)
        return
    output = Output.taken_from(given)
    planned = stated(given | {"progress": None})
    if design or not {"n", "p"} <= set(planned) <= _PLANNED | _EITHER:
        raise InputError(
            "Give a DESIGN, or else --n and --p with no options but --n-covariates, --max-size, "
            "--alpha, --resamples, --seed, --plot and --json."
        )
    for name in ("n", "p"):  # which may be typed as 1e6
        if planned[name].is_integer():
            planned[name] = int(planned[name])
    output.show(dspur.planning_null(**planned))
