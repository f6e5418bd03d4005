"""Phenotypes that count as one gene, such as its splice junctions or probes."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.data.design import as_text
from dspur.data.files import File
from dspur.data.formats import text
from dspur.errors import InputError, counted, listed, option
from dspur.study.inputs import Inputs


def with_genes(inputs: Inputs, groups: object) -> Inputs:
    """The inputs, with each phenotype's gene in `places`. Those of one gene share their samples."""
    places = inputs.places
    if places is None:
        raise InputError(
            "The phenotypes need positions: give a BED, or a table with a row for each phenotype "
            "whose first columns are chr, start, end and its ID."
        )
    ids = pd.Series(as_text(places.index), places.index)
    if groups is None:
        return replace(inputs, places=places.assign(gene=ids))
    genes = ids.map(_group_of(groups, places))
    if genes.isna().all():
        raise InputError(
            f"{option('groups')} names none of the phenotypes, such as {listed(ids, 3)}."
        )
    notes = list(inputs.notes)
    if (alone := ids[genes.isna()]).size:
        unlisted = f"{counted(len(alone), 'phenotype')} ({listed(alone, 3)})"
        notes.append(f"Tested {unlisted} alone, in no group.")
    genes = genes.fillna(ids)
    responses = dict(inputs.responses)
    for names in genes.groupby(genes).groups.values():
        gaps = np.isnan([responses[name].values for name in names])
        missing = gaps[~gaps.all(axis=1)].any(axis=0)
        for name in names if missing.any() else ():
            values = np.where(missing, np.nan, responses[name].values)
            responses[name] = replace(responses[name], values=values)
    return replace(inputs, places=places.assign(gene=genes), responses=responses, notes=notes)


def _group_of(groups: object, places: pd.DataFrame) -> dict[str, str]:
    """By phenotype. A file's header, if it has one, names no phenotype and does no harm."""
    if isinstance(groups, str) and groups in places:
        groups = places[groups].mask(places[groups] == ".")
    elif isinstance(groups, str | os.PathLike):
        groups = pd.DataFrame(text.cells(File.at(groups).require())).replace("", None)
    elif isinstance(groups, Mapping):
        groups = pd.Series(groups)
    if isinstance(groups, pd.Series) or (isinstance(groups, pd.DataFrame) and groups.shape[1] == 1):
        groups = groups.reset_index(allow_duplicates=True)
    if not isinstance(groups, pd.DataFrame) or groups.shape[1] != 2:
        raise InputError(
            f"{option('groups')} must be two columns, each phenotype and then its group, a mapping "
            "from one to the other, or the name of one of the BED's leading columns."
        )
    pairs = groups.dropna().drop_duplicates()
    phenotypes = pd.Index(as_text(pairs.iloc[:, 0]))
    if phenotypes.has_duplicates:
        twice = phenotypes[phenotypes.duplicated()].unique()
        raise InputError(f"{option('groups')} puts {listed(twice, 3)} in more than one group.")
    return dict(zip(phenotypes, as_text(pairs.iloc[:, 1]), strict=True))
