"""`dspur null`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import Flags, Output, keywords, stated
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
@click.option(
    "--r", type=float, metavar="R", help="A reported correlation of --max-size features, to judge."
)
@flags.response
@flags.max_size
@click.option("--studentised/--raw", default=None, help="The form of the multiplier bootstrap.")
@flags.shared(NullOptions)
@flags.output
def null(design: tuple[str, ...], r: float | None, **given: Any) -> None:
    """Show the best fit that chance gives, on a design or for --n and --p."""
    from dspur.analyses.planning.reported import ReportedFit

    output = Output.taken_from(given)
    if design and _PLANNED.isdisjoint(stated(given)):
        with keywords(given) as options:
            result = dspur.null_distribution(list(design), **options)
    else:
        result = dspur.planning_null(**_planned(design, given))
    if r is None:
        output.show(result)
    elif isinstance(result, dspur.Results):
        raise InputError("--r is the fit to one response. Pick it with --column.")
    else:
        output.show(ReportedFit.of(result, r))


def _planned(design: tuple[str, ...], given: Flags) -> Flags:
    planned = stated(given | {"progress": None})
    if design or not {"n", "p"} <= set(planned) <= _PLANNED | _EITHER:
        raise InputError(
            "Give a DESIGN, or else --n and --p with no options but --n-covariates, --max-size, "
            "--r, --alpha, --resamples, --seed, --plot and --json."
        )
    for name in ("n", "p"):  # which may be typed as 1e6
        if planned[name].is_integer():
            planned[name] = int(planned[name])
    return planned
