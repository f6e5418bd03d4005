"""`dspur.load`: the results that a run left in a store."""

from importlib import import_module
from typing import Any

from dspur.engine.store import Store
from dspur.options.shared import Location
from dspur.verdicts.records import Tree
from dspur.verdicts.results import Result
from dspur.verdicts.several import packaged


def load(store: Location) -> Any:
    """Read the result, or the mapping of results by response, that a run left in `store`."""
    trees, several = Store(store).results()
    return packaged(map(_result, trees), several)


def _result(tree: Tree) -> Result:
    kind = tree["kind"]
    import_module("dspur.theory.diagnosis" if kind == "diagnosis" else f"dspur.analyses.{kind}")
    return Result.kinds[kind].from_tree(tree)
