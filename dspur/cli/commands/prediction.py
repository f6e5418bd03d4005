"""`dspur prediction`."""

from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import answer
from dspur.options.sets import PredictionOptions


@click.command()
@flags.design
@flags.response
@click.option("--cv", type=int, metavar="K", help="The number of folds [default: 5].")
@click.option(
    "--scoring",
    metavar="NAME",
    help="r2, roc_auc, balanced_accuracy or c_index [default: by the kind of response].",
)
@flags.shared(PredictionOptions)
@flags.output
def prediction(design: tuple[str, ...], **given: Any) -> None:
    """Test whether all the features together predict held-out samples.

    The model is ridge regression, tuned inside each training fold.
    """
    answer(dspur.prediction_test, design, given)
