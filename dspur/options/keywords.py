"""From the declarations to a function's signature, its docstring and its checked keywords."""

import difflib
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast, get_args

from dspur.errors import InputError, option
from dspur.options.option import Option
from dspur.options.sets import Options

_Function = TypeVar("_Function", bound=Callable[..., Any])


def declared(options: type) -> dict[str, Option]:
    """The declaration of each keyword of a set of options."""
    return {name: hint.__metadata__[0] for name, hint in options.__annotations__.items()}


OPTIONS = declared(Options)
_BY_FLAG = {each.flag[2:]: name for name, each in OPTIONS.items() if each.flag}
_OTHER_NAMES = _BY_FLAG | {"random_state": "rng"}


def with_options(function: _Function) -> _Function:
    """Spell out `**options: Unpack[...]` for `help`, refuse other keywords, and add defaults."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    taken = declared(get_args(rest.annotation)[0])
    defaults = {name: each.default for name, each in taken.items()}
    known = {*taken, *(parameter.name for parameter in own)}

    @functools.wraps(function)
    def checking(*arguments: object, **keywords: object) -> object:
        for name in keywords.keys() - known:
            raise TypeError(f"{function.__name__}() takes no {name!r}.{_hint(name, known)}")
        return function(*arguments, **defaults | keywords)

    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in defaults.items()
    ]
    vars(checking)["__signature__"] = signature.replace(parameters=own + shared)
    entries = [
        f"{name}\n{textwrap.indent(textwrap.fill(each.help, 92), '    ')}"
        for name, each in taken.items()
    ]
    checking.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *entries])
    return cast(_Function, checking)


def _hint(name: str, known: set[str]) -> str:
    meant = _OTHER_NAMES.get(name, name)
    close = difflib.get_close_matches(meant, known, 1, 0.75)
    return f" Did you mean {close[0]}=?" if close else ""


def completed(given: Mapping[str, object]) -> Options:
    """Every option, checked, with the defaults of those that were not given."""
    values = {
        name: each.checked(name, given.get(name, each.default)) for name, each in OPTIONS.items()
    }
    options = cast(Options, values)
    if options["alpha"] in (0, 1):
        raise InputError(f"{option('alpha')} must lie between 0 and 1, not {options['alpha']!r}.")
    return options


def recorded(given: Mapping[str, object]) -> dict[str, object]:
    """What a result keeps of some options."""
    return {
        name: given[name] if each.recorded == "value" else given[name] is not None
        for name, each in OPTIONS.items()
        if each.recorded and name in given
    }


def phrases(record: Mapping[str, object]) -> Iterator[str]:
    """What a methods paragraph says of the recorded options that were used."""
    for name, each in OPTIONS.items():
        value = record.get(name)
        unused = value is None or value == (each.default or 0)
        if each.methods and not unused:
            yield each.methods.format(value)
