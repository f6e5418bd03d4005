"""Significant variants clumped into loci, and the neighbours of the leading ones."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TypedDict

import numpy as np
import pandas as pd

from dspur.engine.tasks import call
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block, unpack
from dspur.kernels.layout import Layout
from dspur.kernels.linkage import r_squared
from dspur.kernels.panels import USED
from dspur.kernels.scan import correlate
from dspur.study.run import Run
from dspur.study.trait import Trait

_CELLS = 2**22  # that one task unpacks
LISTED = 10  # loci that a summary shows
_DRAWN = 5  # loci whose neighbours are kept
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 100, 2000  # of each
_OF_THE_LEAD = ("class", "beta", "se", "pvalue", "neg_log10_pvalue", "pvalue_adjusted", "column")


class Tables(TypedDict):
    """Keywords of `AssociationScan`."""

    hits: pd.DataFrame
    loci: pd.DataFrame
    neighbours: pd.DataFrame


@dataclass(frozen=True)
class Clumping:
    """The strongest variant that is in no locus leads a new one, as in PLINK's --clump.

    It takes those within `kb` of it whose r² with it is at least `r2`.
    """

    kb: float
    r2: float

    def __post_init__(self) -> None:
        if not (isinstance(self.kb, Real) and self.kb >= 0):
            raise InputError(f"{option('clump_kb')} must be a distance, not {self.kb!r}.")
        if not (isinstance(self.r2, Real) and 0 <= self.r2 <= 1):
            raise InputError(f"{option('clump_r2')} must lie between 0 and 1, not {self.r2!r}.")

    def tables(self, run: Run, trait: Trait, hits: pd.DataFrame) -> Tables:
        """The hits, each significant one with its `lead`, and what follows from them."""
        if "chromosome" not in hits:
            return Tables(hits=hits, loci=pd.DataFrame(), neighbours=pd.DataFrame())
        loci, leads = self._loci(run, trait, hits)
        # With no locus the best variant is drawn, unless each of many traits would pay for it.
        drawn = loci if len(loci) or run.study.several else hits[:1]
        neighbours = pd.DataFrame()
        if len(drawn) and drawn.get("position", np.zeros(1)).any():
            neighbours = self._neighbours(run, trait, drawn)
        return Tables(hits=hits.assign(lead=leads), loci=loci, neighbours=neighbours)

    def _loci(self, run: Run, trait: Trait, hits: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """The loci, strongest first, and for each row of `hits` the name of its lead, or ""."""
        variants = hits[hits["significant"]]
        leads = np.empty(len(variants), np.int64)
        for rows in variants.groupby("chromosome", sort=False).indices.values():
            leads[rows] = rows[self._leads(run, trait, variants.iloc[rows])]
        table = variants.iloc[np.unique(leads)]
        members = variants.groupby(leads)
        loci = table.filter(["feature", "chromosome", "position"])
        if "position" in variants:
            loci["start"] = members["position"].min().to_numpy()
            loci["end"] = members["position"].max().to_numpy()
        loci["count"] = members.size().to_numpy()
        names = np.full(len(hits), "", object)
        names[hits["significant"]] = variants["feature"].astype(str).to_numpy()[leads]
        return loci.join(table.filter(_OF_THE_LEAD)).reset_index(drop=True), names

    def _leads(self, run: Run, trait: Trait, variants: pd.DataFrame) -> Array:
        """Of one chromosome's variants, strongest first: the row of each one's lead."""
        columns, places = variants["column"].to_numpy(), _places(variants)
        leads = np.full(len(variants), -1)
        for row in range(len(variants)):
            if leads[row] < 0:
                leads[row] = row
                near = np.flatnonzero((leads < 0) & (abs(places - places[row]) <= 1000 * self.kb))
                leads[near[_linkage(run, trait, columns[row], columns[near]) >= self.r2]] = row
        return leads

    def advice(self, run: Run, trait: Trait, loci: pd.DataFrame) -> list[str]:
        """In inbred lines and livestock, linkage reaches further than the usual distance."""
        if "position" not in loci:
            return []
        reach = 0
        for _, own in loci[:LISTED].groupby("chromosome"):
            columns, places = own["column"].to_numpy(), own["position"].to_numpy()
            for row in range(1, len(own)):
                linked = _linkage(run, trait, columns[row], columns[:row]) >= self.r2
                reach = np.max(abs(places[:row] - places[row])[linked], initial=reach)
        if not reach:
            return []
        wider = option("clump_kb", 1000 * math.ceil(reach / 5e5))
        return [
            f"Leads {reach / 1000:,.0f} kb apart are still linked, so some of these loci are one. "
            f"Use {wider} to join them."
        ]

    def _neighbours(self, run: Run, trait: Trait, leads: pd.DataFrame) -> pd.DataFrame:
        """The tested variants around the first few leads, each with its r² with that lead."""
        leads, p = leads[:LISTED], run.shards.p
        reach = p if p < 2**16 else _MOST_NEIGHBOURS
        spans = [np.arange(max(0, at - reach), min(p, at + reach)) for at in leads["column"]]
        labels = run.study.design.labels.take(np.unique(np.concatenate(spans)))
        most = min(_MOST_NEIGHBOURS, max(200, 4 * _CELLS // trait.layout.n))
        tables: list[pd.DataFrame] = []
        for lead in leads.itertuples():
            if len(tables) == _DRAWN or any(lead.column in table.index for table in tables):
                continue
            own = labels[labels["chromosome"] == lead.chromosome]
            distances = (own["position"] - lead.position).abs()
            count = np.clip(np.sum(distances <= 2000 * self.kb), _FEWEST_NEIGHBOURS, most)
            columns = np.union1d(distances.nsmallest(count).index, lead.column)
            table = own.loc[columns, ["feature", "chromosome", "position"]].assign(
                column=columns,
                correlation=_sizes(run, trait, columns),
                r2=_linkage(run, trait, lead.column, columns),
                lead=lead.column,
            )
            tables.append(table.dropna())
        return pd.concat(tables, ignore_index=True)


def _places(variants: pd.DataFrame) -> Array:
    """Without positions, r² alone decides."""
    return variants["position"].to_numpy() if "position" in variants else np.zeros(len(variants))


def _pieces(run: Run, columns: Array) -> list[Array]:
    step = max(1, _CELLS // run.shards.n)
    return [columns[start : start + step] for start in range(0, len(columns), step)]


def _linkage(run: Run, trait: Trait, lead: int, columns: Array) -> Array:
    """Among the trait's samples, and before any whitening."""
    found = np.empty(len(columns))
    if len(columns):
        shards, order = (run.unwhitened or run).shards, np.argsort(columns)
        blocks = map(shards.take, _pieces(run, columns[order]))
        shared = shards.take(np.array([lead])), trait.layout.rows
        found[order] = np.hstack([call(run.runner, _r_squared, block, *shared) for block in blocks])
    return found


def _r_squared(block: Block, lead: Block, rows: Array) -> Array:
    values = np.full(lead.shape[0], np.nan)
    values[rows] = unpack(lead)[rows, 0]
    return r_squared(values, unpack(block))


def _sizes(run: Run, trait: Trait, columns: Array) -> Array:
    """The |r| of some columns, which rise; NaN for one that is left out."""
    parts = [(run.shards.take(part), part) for part in _pieces(run, columns)]
    responses = np.array([contrast.response for contrast in trait.contrasts])
    return np.hstack([call(run.runner, _size, *part, trait.layout, responses) for part in parts])


def _size(block: Block, positions: Array, layout: Layout, responses: Array) -> Array:
    r, columns = correlate(block, positions, layout, responses)
    return np.where(columns.status == USED, np.abs(r).max(axis=0).astype(np.float64), np.nan)
