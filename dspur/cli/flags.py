"""The options that commands share, and how they become the library's keywords."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click import option

from dspur.errors import InputError

Decorator = Callable[[Any], Any]


def group(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def ending(*suffixes: str) -> Callable[[Any, Any, str | None], str | None]:
    """Refuses a file to write before the work starts, which also keeps it from being an input."""

    def check(_context: Any, _parameter: Any, name: str | None) -> str | None:
        if name and not (name.lower().endswith(suffixes) and Path(name).parent.is_dir()):
            raise click.BadParameter(
                f"name a {' or '.join(suffixes)} file in a folder that exists."
            )
        return name

    return check


reading = group(
    option("--id-column", metavar="NAME", help="The column of sample IDs."),
    option(
        "--features-in", type=click.Choice(["rows", "columns"]), help="Which way round a table is."
    ),
    option("--layer", metavar="NAME", help="The layer of an .h5ad to read, or 'raw'."),
)
output = group(
    option(
        "--plot", metavar="FILE", callback=ending(".png", ".pdf", ".svg"), help="Draw the result."
    ),
    option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)
cluster = group(
    option(
        "--workers", type=click.IntRange(1), metavar="N", help="Start N local worker processes."
    ),
    option("--scheduler", metavar="ADDRESS", help="A Dask scheduler's address or scheduler file."),
    option(
        "--progress/--no-progress", default=None, help="Progress bars [default: on a terminal]."
    ),
)
response = group(
    option("--response", metavar="FILE", help="A table with sample IDs and the response."),
    option(
        "--column",
        multiple=True,
        metavar="NAME",
        help="The response's column (repeatable). Without --response, a column of the design.",
    ),
    option("--rank-normal", is_flag=True, help="Use the normal quantiles of the response's ranks."),
)
samples = group(
    option(
        "--covariates",
        metavar="FILE",
        help="A table of covariates; all its columns unless --covariate.",
    ),
    option(
        "--covariate",
        multiple=True,
        metavar="NAME",
        help="A covariate (repeatable), from --covariates, else the response's file.",
    ),
    option(
        "--strata", multiple=True, metavar="NAME|FILE", help="Groups to compare and permute within."
    ),
    option("--pcs", type=int, metavar="K", help="Add K principal components to the covariates."),
    option("--keep", metavar="FILE", help="Use only these samples."),
    option("--exclude", metavar="FILE|NAME", help="Leave out these features."),
    option(
        "--min-mac",
        type=float,
        metavar="N",
        help="Least minor allele count [scan of genotypes: 20].",
    ),
    option("--maf", type=float, metavar="SHARE", help="Least minor allele frequency."),
    option("--max-missing", type=float, metavar="SHARE", help="Greatest share of missing values."),
    option(
        "--difference",
        type=int,
        is_flag=False,
        flag_value=1,
        metavar="[D]",
        help="Difference time series, once or D times.",
    ),
)
resampling = group(
    option(
        "--method",
        type=click.Choice(["auto", "permutation", "wild", "multiplier", "shift"], False),
        help="The null [default: auto].",
    ),
    option(
        "--resamples",
        "n_resamples",
        type=int,
        metavar="N",
        help="The fewest replicates of each null.",
    ),
    option("--alpha", type=float, help="The level of the test [default: 0.05]."),
    option("--clusters", metavar="NAME|FILE", help="Groups of dependent samples, resampled whole."),
    option("--kinship", metavar="FILE|auto", help="Whiten by a mixed model with this relatedness."),
    option(
        "--lag", type=int, metavar="K", help="Pair the response with the design K samples earlier."
    ),
    option("--block-length", type=int, metavar="N", help="Resample a time series in blocks of N."),
    option(
        "--screened/--not-screened",
        default=None,
        help="State whether the features were picked using the response.",
    ),
)
running = group(
    option("--seed", "rng", type=int, help="The seed [default: drawn, and recorded]."),
    option("--out", "store", metavar="STORE", help="A Zarr store for checkpoints and the result."),
    option(
        "--device",
        type=click.Choice(["cpu", "cuda"], False),
        help="Where the scan runs [default: cpu].",
    ),
    cluster,
    output,
)
design = click.argument("design", nargs=-1, required=True)
testing = group(response, samples, resampling, reading, running)


@contextmanager
def keywords(flags: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The library's keywords for the flags that were given, with a cluster if one was asked for."""
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    given.setdefault("progress", sys.stderr.isatty())
    if {"covariates", "covariate", "strata", "clusters"} & set(given):
        _name_columns(given)
    workers = given.pop("workers", None)
    if workers is None:
        yield given
        return
    if "scheduler" in given:
        raise InputError("Give --workers or --scheduler, not both.")
    from dspur.engine.cluster import local_cluster

    with local_cluster(workers) as client:
        yield given | {"scheduler": client}


def _name_columns(given: dict[str, Any]) -> None:
    from dspur.study.inputs import Named

    file, names = given.get("covariates"), given.pop("covariate", ())
    if names:
        given["covariates"] = Named(file, list(dict.fromkeys(names)))
    if len(given.get("strata", ())) == 1:
        given["strata"] = given["strata"][0]
