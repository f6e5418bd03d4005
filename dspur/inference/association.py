"""Single features against a response, with the study's own family-wise threshold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import exporting
from dspur.data.files import File, PathLike
from dspur.data.opening import is_path
from dspur.engine.fitting import Fits, Fitter, Request
from dspur.inference import marginals, verdicts
from dspur.inference.checks import Checker, leader
from dspur.inference.null import NullDistribution, collect, nominal_pvalue
from dspur.inference.runs import Run, carry_out
from dspur.inference.verdicts import BEATS, CHANCE, INCONCLUSIVE, Test
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top, merge
from dspur.study.cases import Case, Study
from dspur.study.options import Options, whole, with_options

MIN_MAC = 20


@dataclass(kw_only=True, repr=False, eq=False)
class AssociationScan(Test, kind="scan"):
    """Whether any single feature beats chance: "beats chance", "chance" or "inconclusive".

    Attributes
    ----------
    threshold, threshold_interval
        The |r| that a feature must exceed, and its 95% Monte Carlo interval.
    threshold_pvalue, bonferroni
        That threshold as a nominal p-value, and Bonferroni's for the features tested.
    hits
        The top features and every significant one, strongest first.
    peaks, histogram, envelope
        What the plots need of all the other features.
    """

    threshold: float
    threshold_interval: list[float]
    threshold_pvalue: float
    bonferroni: float
    hits: pd.DataFrame
    peaks: pd.DataFrame
    histogram: Array
    envelope: Array


@with_options
def association_scan(
    X: Any, y: Any = None, *, top: int = 1000, export: PathLike | None = None, **options: Any
) -> Any:
    """Test every column of `X` against `y`, with p-values adjusted for the whole scan.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes. In a genotype file,
        variants with a minor allele count under 20 are left out unless `min_mac` says otherwise.
    y
        The response, a table of several, a file, or the name of a column of the design. A PLINK
        fileset's own phenotype is the default.
    top
        How many features to keep even if they are not significant.
    export
        A .tsv, .csv or .parquet file to which every feature is written.
    """
    shared = Options(**options)
    study = Study(X, y, shared, resamples=4999, min_mac=MIN_MAC)
    top = min(whole("top", top, 1, 10**7), study.design.shape[1])
    table = None if export is None else File.at(export)
    if table:
        given = [
            getattr(v, "path", v)
            for v in (
                y,
                shared.covariates,
                shared.keep,
                shared.exclude,
                shared.strata,
                shared.clusters,
                shared.kinship,
            )
        ]
        exporting.require_writable(
            table, [*study.design.source.files, *map(File.at, filter(is_path, given))]
        )

    def compute(run: Run) -> list[AssociationScan]:
        groups = [[case] for case in run.cases] if run.kinship else [run.cases]
        return [result for cases in groups for result in _scan(replace(run, cases=cases), top)]

    def write(run: Run, results: list[Any]) -> None:
        if table:
            pairs = zip(run.cases, results, strict=True)
            exporting.write(
                table, (t for case, r in pairs for t in _every_feature(run, case, r.null))
            )

    return carry_out(
        study, "scan", {"top": top}, compute, whiten=False, then=write if table else None
    )


def _parts(run: Run) -> Iterator[Run]:
    """The run itself or, under a mixed model, a whitened run for each chromosome."""
    if run.kinship is None:
        yield run
        return
    for shards, case in run.kinship.by_chromosome(run.shards, run.cases[0]):
        yield replace(run, shards=shards, cases=[case])


def _scan(run: Run, top: int) -> list[AssociationScan]:
    study, found, measured = run.study, list[list[list[Fits]]](), list[list[pd.DataFrame]]()
    for part in _parts(run):
        requests = [
            [Request(c.observed, profile=top), *part.requests(study.nulls(c))] for c in part.cases
        ]
        found.append(part.fit(Fitter(part.shards, 1, "Scanning"), requests))
        columns = [_profile(fits[0]).columns[0] for fits in found[-1]]
        measured.append(
            [
                marginals.exact(part.shards, c, at[at >= 0])
                for c, at in zip(part.cases, columns, strict=True)
            ]
        )
        if len(found) == 1:  # the first chromosome stands for all in the checks
            first, checker = part, Checker(part, part.cases)
    results = []
    for number, case in enumerate(first.cases):
        profile = merge([_profile(fits[number][0]) for fits in found])
        nulls = [
            Fits(np.min([fits.squares for fits in method], axis=0), method[0].picks, profile.fates)
            for method in zip(*(fits[number][1:] for fits in found), strict=True)
        ]
        null = collect(first, case, nulls)
        hits = _hits(run, number, pd.concat([tables[number] for tables in measured]), null, top)
        values = leader(first, case, hits["column"].to_numpy()[:1])
        results.append(
            _judge(
                first,
                case,
                null,
                hits,
                profile,
                checker.check(case, values),
                checker.envelope(case),
            )
        )
    return results


def _profile(fits: Fits) -> Top:
    assert fits.top is not None
    return fits.top


def _hits(
    run: Run, number: int, measured: pd.DataFrame, null: NullDistribution, top: int
) -> pd.DataFrame:
    alpha, design = run.study.options.alpha, run.study.design

    measured = marginals.ranked(measured)
    tested = null.n_features - sum(null.skipped.values())
    if len(measured) < tested and null.pvalue(measured["correlation"].iloc[top - 1]) <= alpha:
        # More features may be significant than the scan kept, so a second pass finds them all.
        bar, more = null.quantile(1 - alpha) - 1e-6, []
        for part in _parts(replace(run, cases=[run.cases[number]])):
            pieces = marginals.everything(part.shards, part.cases[0], "Collecting hits")
            places = np.concatenate([t.index[t["correlation"].abs() > bar] for t in pieces])
            more.append(marginals.exact(part.shards, part.cases[0], places))
        measured = marginals.ranked(pd.concat(more))
    labels = design.labels.take(measured.index.to_numpy())
    table = marginals.annotated(measured, labels, null, design.genotypes).reset_index(drop=True)
    return table[: max(top, int(table["significant"].sum()))]


def _judge(
    run: Run,
    case: Case,
    null: NullDistribution,
    hits: pd.DataFrame,
    profile: Top,
    checks: Any,
    envelope: Array,
) -> AssociationScan:
    alpha, best = run.study.options.alpha, abs(hits["correlation"].iloc[0])
    pvalues, count = null.pvalues(best), int(hits["significant"].sum())
    reasons = verdicts.doubts(
        run.study, case, null, pvalues, verdicts.tied_at_top(null, best), checks
    )
    verdict = INCONCLUSIVE if reasons else BEATS if count else CHANCE
    found = (
        "1 feature passes"
        if count == 1
        else f"{count:,} features pass"
        if count
        else "No feature passes"
    )
    threshold = null.quantile(1 - alpha)
    return AssociationScan(
        verdict=verdict,
        reasons=reasons
        or [f"{found} the threshold that noise exceeds in {100 * alpha:g}% of such scans."],
        **verdicts.evidence(null, pvalues),
        pvalue_estimate=null.tail_pvalue(best) if verdicts.out_of_reach(null, pvalues) else None,
        checks=checks,
        threshold=threshold,
        threshold_interval=null.quantile_interval(1 - alpha),
        threshold_pvalue=float(nominal_pvalue(threshold, case.layout.freedom)),
        bonferroni=alpha / (null.n_features - sum(null.skipped.values())),
        hits=hits,
        peaks=marginals.peaks(profile, run.study.design.labels),
        histogram=profile.histogram,
        envelope=envelope,
        **null.record(),
    )


def _every_feature(run: Run, case: Case, null: NullDistribution) -> Iterator[pd.DataFrame]:
    design = run.study.design
    for part in _parts(replace(run, cases=[case])):
        labels = design.labels.cursor()
        for measured in marginals.everything(part.shards, part.cases[0], "Exporting"):
            rows = labels(int(measured.index[0]), int(measured.index[-1]) + 1)
            table = marginals.annotated(measured, rows, null, design.genotypes)
            if run.study.several:
                table.insert(0, "response", str(case.name))
            yield table.assign(status=marginals.statuses(measured))
