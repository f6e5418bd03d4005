"""The flags that commands share, most of them made from the library's own options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from dspur.options.keywords import declared
from dspur.options.option import Option

Command = TypeVar("Command", bound=Callable[..., None])
Decorator = Callable[[Command], Command]


def group(*decorators: Decorator[Any]) -> Decorator[Any]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def file(path: str) -> object:
    """A flag's text as a file, so that it is never taken for the name of a column."""
    from dspur.data.files import File

    return File.at(path)


def ending(*suffixes: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    """Refuses a file to write before the work starts, which also keeps it from being an input."""

    def check(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
        if name and not (name.lower().endswith(suffixes) and Path(name).parent.is_dir()):
            raise click.BadParameter(
                f"name a {' or '.join(suffixes)} file in a folder that exists."
            )
        return name

    return check


design = click.argument("design", nargs=-1, required=True)
response = click.option(
    "--response", "y", metavar="FILE", type=file, help="A table with sample IDs and the response."
)
selected = click.option(
    "--selected", metavar="FILE", type=file, help="The names of the selected features."
)
max_size = click.option(
    "--max-size", type=int, metavar="S", help="The largest model size to search."
)
output = group(
    click.option(
        "--plot", metavar="FILE", callback=ending(".png", ".pdf", ".svg"), help="Draw the result."
    ),
    click.option("--plot-kind", metavar="KIND", type=str.lower, help="Draw only this plot."),
    click.option("--table", metavar="FILE", help="Write the table of several responses."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)
# What the command line has beside an option, for lack of Python's objects.
_COMPANIONS = {
    "covariates": click.option(
        "--covariate",
        multiple=True,
        metavar="NAME",
        help="A covariate (repeatable), from --covariates, the response's file or the design.",
    ),
    "scheduler": click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Start N local worker processes."
    ),
}


def shared(options: type) -> Decorator[Any]:
    """A flag for each keyword of a set of options."""
    flags = []
    for name, option in declared(options).items():
        flags.append(_flag(name, option))
        if name in _COMPANIONS:
            flags.append(_COMPANIONS[name])
    return group(*flags)


def _flag(name: str, option: Option) -> Decorator[Any]:
    names = option.flag or f"--{name.replace('_', '-')}", name
    if option.parse is bool:
        return click.option(*names, is_flag=True, default=None, help=option.help)
    text = option.help
    if option.repeatable:
        text += " [repeatable]"
    if option.default:
        text += f" [default: {option.default}]"
    bare: dict[str, Any] = (
        {"is_flag": False, "flag_value": option.implied} if option.implied else {}
    )
    return click.option(
        *names,
        type=click.Choice(option.choices, case_sensitive=False) if option.choices else option.parse,
        metavar=option.metavar,
        multiple=option.repeatable,
        help=text,
        **bare,
    )


def as_flag(
    program: click.Context, as_keyword: Callable[[str, object], str], name: str, value: object
) -> str:
    """A keyword and its value as the running command would take them."""
    assert isinstance(program.command, click.Group)
    parameters = program.command.commands[str(program.invoked_subcommand)].params
    flag = next((parameter for parameter in parameters if parameter.name == name), None)
    if flag is None:
        return as_keyword(name, value)
    if value is False and flag.secondary_opts:
        return flag.secondary_opts[0]
    if value is None or value is ... or value is True:
        return flag.opts[0]
    return f"{flag.opts[0]} {value}"
