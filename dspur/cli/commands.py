"""The commands: each turns its flags into one call of the library and prints the result."""

import json
import sys
from pathlib import Path
from typing import Any

import click
from click import option

import dspur
from dspur.cli import flags
from dspur.errors import InputError, RunError, redact


class _Commands(click.Group):
    """Ends on an expected failure with a message, and no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, RunError, OSError, MemoryError) as error:
            click.echo(f"Error: {redact(str(error) or type(error).__name__)}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            resume = " With --out, the same command carries on from the work that was saved."
            click.echo(f"\nInterrupted.{resume}", err=True)
            sys.exit(130)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(dspur.__version__, prog_name="dspur")
def main() -> None:
    """Is my discovery better than chance?

    DESIGN is a matrix of samples and features: a table (CSV, TSV, GCT, Parquet), .npy, Zarr,
    .h5ad, PLINK .bed or .pgen, or VCF Zarr. Several files form one design.
    """


def _answer(function: str, design: tuple[str, ...], given: dict[str, Any]) -> None:
    as_json, plot, response = given.pop("as_json"), given.pop("plot"), given.pop("response")
    with flags.keywords(given) as keywords:
        result = getattr(dspur, function)(list(design), response and _file(response), **keywords)
    _show(result, as_json, plot)


def _file(path: str) -> Any:
    from dspur.data.files import File

    return File.at(path)


def _show(result: Any, as_json: bool, plot: str | None, said: bool = False) -> None:
    if as_json or not said:
        click.echo(json.dumps(result.to_dict(), allow_nan=False) if as_json else str(result))
    if plot:
        from dspur.report.plots import figure

        several = isinstance(result, dict)
        figure([*result.values()] if several else [result], several).savefig(plot, dpi=150)


max_size = option("--max-size", type=int, metavar="S", help="The largest model size to search.")
selected = option(
    "--selected", metavar="FILE", type=_file, help="The names of the selected features."
)
search = flags.group(
    option(
        "--search", type=click.Choice(["auto", "exact"], False), help="exact is branch and bound."
    ),
    option(
        "--time-limit", type=float, metavar="SECONDS", help="Of an exact search [default: 300]."
    ),
)


@main.command()
@flags.design
@selected
@option(
    "--select", type=click.Choice(["lasso", "scad"], False), help="Select with this penalty first."
)
@option(
    "--prespecified", is_flag=True, help="The selection was fixed in advance, not searched for."
)
@max_size
@search
@flags.testing
def check(design: tuple[str, ...], **given: Any) -> None:
    """Test whether selected features beat chance.

    Without --selected or --select, dspur searches for the best few itself.
    """
    _answer("discovery_test", design, given)


@main.command()
@flags.design
@option(
    "--top", type=int, metavar="N", help="Features to keep beside the significant [default: 1000]."
)
@option("--export", metavar="FILE", help="Write every feature to a .tsv, .csv or .parquet file.")
@flags.testing
def scan(design: tuple[str, ...], **given: Any) -> None:
    """Find the study's own genome-wide threshold, and its hits."""
    _answer("association_scan", design, given)


@main.command()
@flags.design
@selected
@option(
    "--residuals", metavar="FILE", type=_file, help="Residuals of your own fit, for --response."
)
@option("--rescale/--no-rescale", default=None, help="Use partial correlations [default: yes].")
@flags.testing
def exogeneity(design: tuple[str, ...], **given: Any) -> None:
    """Test that a sparse model's error is uncorrelated with every feature."""
    _answer("exogeneity_test", design, given)


@main.command()
@flags.design
@option("--penalty", type=click.Choice(["lasso", "scad"], False), help="[default: lasso]")
@max_size
@flags.testing
def path(design: tuple[str, ...], **given: Any) -> None:
    """Follow a LASSO or SCAD path until it fits no better than chance."""
    _answer("chance_path", design, given)


@main.command()
@click.argument("design", nargs=-1)
@option("--n", type=float, metavar="N", help="With no DESIGN: the samples of a planned study.")
@option("--p", type=float, metavar="P", help="With no DESIGN: its independent features.")
@option("--n-covariates", type=int, metavar="K", help="With no DESIGN: its covariates.")
@max_size
@option("--studentised/--raw", default=None, help="The form of the multiplier bootstrap.")
@search
@flags.testing
def null(design: tuple[str, ...], **given: Any) -> None:
    """Show the best fit that chance gives, on a design or for --n and --p."""
    stated = {
        name
        for name, value in given.items()
        if value is not None and value is not False and value != ()
    }
    if design and not stated & {"n", "p", "n_covariates"}:
        _answer("null_distribution", design, given)
        return
    keywords = {"n_covariates", "max_size", "alpha", "n_resamples", "rng"}
    if design or not {"n", "p"} <= stated <= {"n", "p", "as_json", "plot", "progress", *keywords}:
        raise InputError(
            "Give a DESIGN, or else --n and --p with no options but --n-covariates, --max-size, "
            "--alpha, --resamples, --seed, --plot and --json."
        )
    shape = [int(size) if size.is_integer() else size for size in (given["n"], given["p"])]
    result = dspur.planning_null(*shape, **{name: given[name] for name in keywords & stated})
    _show(result, given["as_json"], given["plot"])


@main.command()
@flags.design
@option("--size", type=int, metavar="S", help="The sparsity to assess [default: 5].")
@selected
@option("--cone", type=float, help="The restricted eigenvalue's constant [default: 3].")
@flags.samples
@flags.reading
@flags.running
def diagnose(design: tuple[str, ...], as_json: bool, plot: str | None, **given: Any) -> None:
    """Measure the theory's conditions, and say which approximations to trust."""
    with flags.keywords(given) as keywords:
        result = dspur.diagnose(list(design), **keywords)
    _show(result, as_json, plot)


@main.command()
@click.argument("source", nargs=-1, required=True)
@click.argument("store")
@flags.reading
@flags.cluster
def convert(source: tuple[str, ...], store: str, **given: Any) -> None:
    """Write a design once to a compact Zarr store."""
    with flags.keywords(given) as keywords:
        design = dspur.convert(list(source), store, **keywords)
    click.echo("Wrote {:,} samples × {:,} features to {}.".format(*design.shape, design.name))


@main.command()
@click.argument("store")
@option(
    "--html",
    metavar="FILE",
    callback=flags.ending(".html", ".htm"),
    help="Write a self-contained page.",
)
@flags.output
def report(store: str, html: str | None, as_json: bool, plot: str | None) -> None:
    """Show the result in a store, or write it as a page."""
    result = dspur.load(store)
    if html:
        Path(html).write_text(result.to_html(), encoding="utf-8")
    _show(result, as_json, plot)


@main.command()
@option("--seed", type=click.IntRange(0), default=1, help="The seed of the made-up data.")
@flags.output
def demo(seed: int, as_json: bool, plot: str | None) -> None:
    """See a fine fit to pure noise caught, and a real one pass."""
    from dspur.cli.demo import run

    _show(run(seed, lambda text: click.echo(text, err=as_json)), as_json, plot, said=True)
