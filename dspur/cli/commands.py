"""The commands: each turns its flags into one call of the library and prints the result."""

import json
import sys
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
    as_json, response = given.pop("as_json"), given.pop("response")
    with flags.keywords(given) as keywords:
        result = getattr(dspur, function)(list(design), response and _file(response), **keywords)
    _show(result, as_json)


def _file(path: str) -> Any:
    from dspur.data.files import File

    return File.at(path)


def _show(result: Any, as_json: bool) -> None:
    click.echo(json.dumps(result.to_dict(), allow_nan=False) if as_json else str(result))


max_size = option("--max-size", type=int, metavar="S", help="The largest model size to search.")
selected = option(
    "--selected", metavar="FILE", type=_file, help="The names of the selected features."
)


@main.command()
@flags.design
@selected
@max_size
@flags.testing
def check(design: tuple[str, ...], **given: Any) -> None:
    """Test whether selected features beat chance.

    Without --selected, dspur searches for the best few itself.
    """
    _answer("discovery_test", design, given)


@main.command()
@flags.design
@option(
    "--top",
    type=int,
    metavar="N",
    help="Features to keep beside the significant ones [default: 1000].",
)
@option("--export", metavar="FILE", help="Write every feature to a .tsv, .csv or .parquet file.")
@flags.testing
def scan(design: tuple[str, ...], **given: Any) -> None:
    """Find the study's own genome-wide threshold, and its hits."""
    _answer("association_scan", design, given)


@main.command()
@flags.design
@max_size
@option(
    "--raw", "studentised", flag_value=False, default=None, help="The raw multiplier bootstrap."
)
@flags.testing
def null(design: tuple[str, ...], **given: Any) -> None:
    """Show the best fit that chance gives on a design."""
    _answer("null_distribution", design, given)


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
@flags.as_json
def report(store: str, as_json: bool) -> None:
    """Show the result in a store."""
    _show(dspur.load(store), as_json)


@main.command()
@option("--seed", default=1, show_default=True, help="The seed of the made-up data.")
@flags.as_json
def demo(seed: int, as_json: bool) -> None:
    """See a fine fit to pure noise caught, and a real one pass."""
    from dspur.cli.demo import run

    results = run(seed, lambda text: click.echo(text, err=as_json))
    if as_json:
        _show(results, as_json)
