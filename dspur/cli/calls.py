"""From a command's flags to one call of the library, and from its result to the terminal."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import click

import dspur
from dspur.errors import InputError

if TYPE_CHECKING:
    from dspur.data.files import File
    from dspur.verdicts.results import Result
    from dspur.verdicts.several import Results

Flags: TypeAlias = dict[str, Any]  # as click parsed them, by the library's keywords


@dataclass(frozen=True)
class Output:
    as_json: bool
    plot: str | None
    plot_kind: str | None
    table: "File | None"

    @classmethod
    def taken_from(cls, flags: Flags) -> "Output":
        table = table_file(flags, "table")
        output = cls(flags.pop("as_json"), flags.pop("plot"), flags.pop("plot_kind"), table)
        if output.plot_kind and not output.plot:
            raise InputError("--plot-kind needs a file to draw to: --plot FILE.")
        return output

    def show(self, result: "Result | Results[Any]") -> None:
        click.echo(json.dumps(result.to_dict(), allow_nan=False) if self.as_json else str(result))
        if self.plot:
            result.figure(self.plot_kind).savefig(self.plot, dpi=150)
        if self.table:
            from dspur.data import exporting

            if not isinstance(result, dspur.Results) or not hasattr(result, "table"):
                raise InputError("--table is for a test of several responses.")
            exporting.write(self.table, [result.table.astype({"response": str, "feature": str})])


def table_file(flags: Flags, name: str) -> "File | None":
    """Takes a table to write from the flags. It may not be a file that another flag names."""
    location = flags.pop(name)
    if not location:
        return None
    from dspur.data.exporting import require_writable
    from dspur.data.files import File

    others = click.get_current_context().params | {name: None}
    values = [each for value in others.values() for each in _as_tuple(value)]
    named = [File.at(value) for value in values if isinstance(value, str | File)]
    file = File.at(location)
    require_writable(file, named)
    return file


def _as_tuple(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


def answer(function: Callable[..., Any], design: tuple[str, ...], flags: Flags) -> None:
    """Call an analysis on the design, with the response if it takes one, and show its result."""
    output = Output.taken_from(flags)
    response = [flags.pop("y")] if "y" in flags else []
    with keywords(flags) as given:
        result = function(list(design), *response, **given)
    output.show(result)


def stated(flags: Flags) -> Flags:
    return {name: value for name, value in flags.items() if value is not None and value != ()}


@contextmanager
def keywords(flags: Flags) -> Iterator[Flags]:
    """The library's keywords for the flags that were given, with a cluster if one was asked for."""
    given = stated(flags)
    given.setdefault("progress", sys.stderr.isatty())
    if names := given.pop("covariate", ()):
        from dspur.study.inputs import Named

        given["covariates"] = Named(given.get("covariates"), list(dict.fromkeys(names)))
    if len(given.get("strata", ())) == 1:  # which may then be a file
        (given["strata"],) = given["strata"]
    workers = given.pop("workers", None)
    if workers is None:
        yield given
        return
    if "scheduler" in given:
        raise InputError("Give --workers or --scheduler, not both.")
    from dspur.engine.cluster import local_cluster

    with local_cluster(workers) as client:
        yield given | {"scheduler": client}
