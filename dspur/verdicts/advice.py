"""Next steps that are open to the reader: no option that they gave, or that their call lacks."""

from collections.abc import Mapping

from dspur.errors import option
from dspur.options.keywords import OPTIONS
from dspur.study.study import Study


def is_given(study: Study, name: str) -> bool:
    value = study.options.get(name)
    if value is None:
        return False
    return not isinstance(value, int | float | str) or value != OPTIONS[name].default


def try_one(study: Study, remedies: Mapping[str, object], otherwise: str) -> str:
    """A sentence with those of the options that are still open, or `otherwise` if none is."""
    still_open = [
        option(name, value)
        for name, value in remedies.items()
        if _is_taken(study, name) and not is_given(study, name)
    ]
    return f"Use {', or '.join(still_open)}." if still_open else otherwise


def _is_taken(study: Study, name: str) -> bool:
    """Whether the analysis has the option. Those that results do not record, all tests have."""
    return name in study.recorded or not OPTIONS[name].recorded
