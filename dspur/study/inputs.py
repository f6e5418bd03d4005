"""Everything that a caller passes about the samples, read and lined up with the design's rows."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.opening import as_design, as_table
from dspur.data.tables import codes, designs
from dspur.data.tables.columns import Column, Response
from dspur.data.tables.joined import Joiner
from dspur.data.tables.keys import Kind
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array
from dspur.study.keeping import kept
from dspur.study.variables import EVENTS, Named, Variables, columns_of, is_name, named

__all__ = ["Column", "Inputs", "Named", "Response", "read_inputs"]

_PLINK_TRAIT = re.compile(r"PHENOTYPE|PHENO\d+")


@dataclass(frozen=True)
class Inputs:
    """Each array has an entry for each row of the design."""

    design: Design
    responses: dict[Any, Response]
    covariates: dict[str, Column]
    strata: Array | None  # a number for each group, or −1 where the label is missing
    clusters: Array | None
    kept: Array  # by `keep`
    matched: Array  # in every table that was joined
    notes: list[str]
    unused: pd.DataFrame  # the columns of the caller's tables that were given no role
    places: pd.DataFrame | None = None  # each response's chromosome, start and end, from a BED


def read_inputs(
    X: Any,
    y: Any,
    *,
    needs_response: bool,
    column: Any = None,
    event: Any = None,
    covariates: Any = None,
    strata: Any = None,
    clusters: Any = None,
    keep: Any = None,
    id_column: str | None = None,
    features_in: str | None = None,
    layer: str | None = None,
    na_values: Any = None,
) -> Inputs:
    """With `needs_response` and none given, a PLINK fileset's own phenotype is the response."""
    missing = codes.NaValues.of(na_values)
    asked = [y] if is_name(y) else _names(column)
    response_table = None if y is None or is_name(y) else as_table(y, "response", missing)
    reserved = asked + named(event) + named(covariates) + named(strata) + named(clusters)
    if event is not None or (
        response_table is not None and EVENTS & set(map(str.lower, response_table.names[:9]))
    ):
        reserved.append("time")
    joiner = Joiner(id_column, reserved, missing)
    hint = None if response_table is None else joiner.hint(response_table)
    design = as_design(X, designs.Reading(features_in, id_column, layer, missing, hint, reserved))

    variables = Variables(design, joiner, response_table)
    if response_table is None and not asked and needs_response:
        asked = _own_traits(variables)
    covariates = variables.covariates(covariates)
    strata = variables.groups(strata, "strata")
    clusters = variables.groups(clusters, "clusters")
    responses = variables.responses(asked, event) if variables.response_table or asked else {}
    everyone = np.ones(design.shape[0], bool)
    _require_id_column(id_column, variables)
    design = _keyed(variables)
    places = variables.response_table.table.places if variables.response_table else None
    return Inputs(
        design=design,
        responses=responses,
        covariates=covariates,
        strata=strata,
        clusters=clusters,
        kept=everyone if keep is None else kept(keep, variables.side, id_column),
        matched=np.all([everyone, *(table.join.rows >= 0 for table in variables.tables)], axis=0),
        notes=list(dict.fromkeys(filter(None, [*design.notes, *variables.notes]))),
        unused=variables.unused(),
        places=None if places is None else places.loc[list(responses)],
    )


def _names(column: Any) -> list[str]:
    if column is None:
        return []
    return [str(name) for name in ([column] if isinstance(column, str | int) else column)]


def _own_traits(variables: Variables) -> list[str]:
    """The phenotypes of a .fam or a .psam, but for those that are all missing."""
    own = variables.own
    traits = [i for i, name in enumerate(own.table.names) if _PLINK_TRAIT.fullmatch(name)]
    if not traits:
        raise InputError(
            f"Give a response: {option('y')}, or a column of the design as {option('column', ...)}."
        )
    pairs = zip(traits, own.responses(traits), strict=True)
    present = [position for position, trait in pairs if not np.isnan(trait.values).all()]
    return [own.table.names[position] for position in present or traits[:1]]


def _require_id_column(id_column: str | None, variables: Variables) -> None:
    if id_column is None:
        return
    tables = [*variables.tables, variables.own]
    if all(each.table.find(id_column) is None for each in tables):
        raise InputError(f"There is no column {id_column!r} of sample IDs.{columns_of(tables)}")


def _keyed(variables: Variables) -> Design:
    """Whole numbers among the features are known to be IDs only once a table matches them."""
    design = variables.design
    for table in variables.tables:
        for match in table.join.matches[:1]:
            if match.ours.kind is Kind.NUMBERS or match.ours.name in design.phenotypes:
                design = designs.without(design, match.ours.name)
                if design.ids is None or design.numbered:
                    design = replace(design, ids=match.ours.frame())
    return design
