"""`dspur demo`."""

import json
from functools import partial
from typing import Any

import click

import dspur
from dspur.cli import flags
from dspur.cli.calls import Output


@click.command()
@click.option("--seed", type=click.IntRange(0), default=1, help="The seed of the made-up data.")
@flags.output
def demo(seed: int, **given: Any) -> None:
    """See a fine fit to pure noise caught, and a real one pass."""
    import numpy as np
    import pandas as pd

    from dspur.report.figures import figure

    output = Output.taken_from(given)
    say = partial(click.echo, err=output.as_json)
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame(rng.standard_normal((100, 5000))).rename(columns=lambda j: f"gene{j + 1}")
    signal = genes["gene7"] + genes["gene42"] - genes["gene1999"]
    studies = {
        "noise": ("pure noise", rng.standard_normal(100)),
        "signal": ("gene7 + gene42 − gene1999, plus noise", signal + rng.standard_normal(100)),
    }
    say("100 patients, 5,000 genes, all made up. (The first run compiles dspur's kernels.)")
    results = {}
    for name, (truth, outcome) in studies.items():
        outcome = pd.Series(outcome, name=name)
        best = dspur.max_correlation(genes, outcome, size=10)
        say(f"\n== The outcome is {truth} ==")
        say(f"The best 10 genes explain {best.correlation**2:.0%} of its variance. A discovery?\n")
        results[name] = dspur.discovery_test(genes, outcome, best.features, rng=seed)
        say(str(results[name]))
    if output.as_json:
        click.echo(json.dumps({name: result.to_dict() for name, result in results.items()}))
    if output.plot:
        panels = [(result.plots()["sizes"], name) for name, result in results.items()]
        figure(panels).savefig(output.plot, dpi=150)
