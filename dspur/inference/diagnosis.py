"""Which of the theory's approximations a design can bear."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.fitting import Fitter
from dspur.inference import conditions, marginals
from dspur.inference.conditions import Bounds
from dspur.inference.null import collect
from dspur.inference.results import Result
from dspur.inference.runs import Run, carry_out
from dspur.kernels.blocks import Array
from dspur.kernels.panels import USED, fates_of
from dspur.study.cases import Case, Study
from dspur.study.options import Options, with_options

_GAUSSIAN_PSI2 = math.sqrt(2 / math.pi)


@dataclass(kw_only=True, repr=False, eq=False)
class Diagnosis(Result, kind="diagnosis"):
    """The conditions of the theory on one design.

    Attributes
    ----------
    quantities
        A row for each: its `name`, the `low` and `high` between which it lies (`high` is empty if
        nothing bounds it), its `status` ("exact", "bounds" or "estimate") and its `meaning`.
    advice
        Which approximations to trust, in plain words.
    """

    quantities: pd.DataFrame
    advice: list[str]

    def __getitem__(self, name: str) -> Bounds:
        row = self.quantities.set_index("name").loc[name]
        return Bounds(float(row["low"]), math.inf if pd.isna(row["high"]) else float(row["high"]))


@with_options
def diagnose(
    X: Any, *, size: int | None = None, selected: Any = None, cone: float = 3, **options: Any
) -> Diagnosis:
    """Measure the theory's conditions on a design, and say which approximations to trust.

    Parameters
    ----------
    X
        The design: anything that `dspur.open` takes. Beyond 4,096 features, or 2²⁵ values, the
        bounds come from an even sample of its columns.
    size
        The sparsity s: 5, or less if there are few samples.
    selected
        A support for the Schur variance. By default, the most collinear subset found.
    cone
        The constant c of the restricted eigenvalue κ(s, c).
    """
    study = Study(X, None, Options(rng=options.pop("rng", 0), **options), needs_response=False)
    sparsity = study.size("size", size, usual=5)
    chosen = None if selected is None else selections.positions(selected, study.design)

    def compute(run: Run) -> list[Diagnosis]:
        return [_diagnose(run, case, sparsity, chosen, cone) for case in run.cases]

    return carry_out(study, "diagnosis", {"size": sparsity, "cone": cone}, compute, [chosen])


def sparse_eigenvalues(X: Any, size: int, **options: Any) -> dict[str, Bounds]:
    """Bounds (`low`, `high`, `exact`) on "phi_min", "phi_max" and "gamma" at a size."""
    diagnosis = diagnose(X, size=size, **options)
    return {name: diagnosis[name] for name in ("phi_min", "phi_max", "gamma")}


def restricted_eigenvalue(X: Any, size: int, cone: float = 3, **options: Any) -> Bounds:
    """Bounds on κ(size, cone)."""
    return diagnose(X, size=size, cone=cone, **options)["kappa"]


def orlicz_norms(X: Any, **options: Any) -> dict[str, Bounds]:
    """Lower bounds on "psi1" and "psi2": the largest norms of any one standardised column."""
    diagnosis = diagnose(X, size=1, **options)
    return {name: diagnosis[name] for name in ("psi1", "psi2")}


def _diagnose(run: Run, case: Case, size: int, chosen: Array | None, cone: float) -> Diagnosis:
    null = collect(
        run, case, Fitter(run.shards, 1, "Scanning").fit(run.requests(run.study.nulls(case)))
    )
    n, p = case.layout.n, null.n_features - sum(null.skipped.values())
    positions = run.shards.sample(max(128, min(4096, 2**25 // n)), 32)
    (block,) = run.shards.runner.compute([run.shards.take(positions)])
    positions = positions[fates_of(block, positions, case.layout) == USED]
    if not len(positions):  # the sample missed every column that varies
        positions = np.concatenate(
            [t.index[t["fate"] == USED] for t in marginals.everything(run.shards, case, "Sampling")]
        )[:4096]
    columns, whole, size = (
        case.layout.standardise(run.columns(case, positions))[0],
        len(positions) == p,
        min(size, len(positions)),
    )
    least, most, worst = conditions.eigenvalues(columns, size, whole)

    def root(top: float, bottom: float) -> float:
        return math.sqrt(top / bottom) if bottom > 1e-12 else math.inf

    gamma = Bounds(min(root(most.low, least.high), 1e6), root(most.high, least.low))
    psi1, psi2 = conditions.orlicz(columns)
    schur, effective = (
        _schur(run, case, positions[worst] if chosen is None else chosen),
        null.effective_features(),
    )
    load = size * math.log(max(p, 2))
    rows = [
        ("phi_min", least, f"least eigenvalue of any {size} columns"),
        ("phi_max", most, f"greatest eigenvalue of any {size} columns"),
        ("gamma", gamma, "√(phi_max / phi_min)"),
        (
            "kappa",
            conditions.restricted(columns, worst, cone, whole),
            f"restricted eigenvalue, cone {cone:g}",
        ),
        ("psi1", Bounds(psi1, math.inf), "sub-exponential norm; Gaussian columns have 0.80"),
        ("psi2", Bounds(psi2, math.inf), "sub-Gaussian norm; Gaussian columns have 0.80"),
        (
            "schur",
            Bounds(schur, schur),
            "least variance left to a column by "
            + ("the most collinear subset" if chosen is None else "the selection"),
        ),
        (
            "effective_features",
            Bounds(effective, effective),
            "independent features with the same threshold",
        ),
        ("limit_law", _same(size * math.log(p * n) / n ** (1 / 7)), "s·log(pn) / n^(1/7)"),
        (
            "bootstrap",
            Bounds(*(size * math.log(g * p * n) / n**0.2 for g in (gamma.low, gamma.high))),
            "s·log(gamma·pn) / n^(1/5)",
        ),
        ("residual_sparsity", _same(load / math.sqrt(n)), "s·log p / √n"),
        ("residual_dimension", _same(load / size / n ** (1 / 7)), "log p / n^(1/7)"),
    ]
    table = pd.DataFrame(
        [
            (
                name,
                b.low,
                b.high if math.isfinite(b.high) else np.nan,
                "exact" if b.exact else "bounds",
                text,
            )
            for name, b, text in rows
        ],
        columns=["name", "low", "high", "status", "meaning"],
    )
    table.loc[table["name"] == "effective_features", "status"] = "estimate"
    record = null.record()
    record["notes"] += [f"The bounds come from {len(positions):,} of the {p:,} features."] * (
        not whole
    )
    return Diagnosis(
        quantities=table, advice=_advice(n, p, size, effective, psi2, least.high), **record
    )


def _same(value: float) -> Bounds:
    return Bounds(value, value)


def _schur(run: Run, case: Case, support: Array) -> float:
    """The least share of its variance that any other column keeps, over the whole design."""
    given, least = case.given(run.columns(case, support)) if len(support) else case, 1.0
    passes = (marginals.everything(run.shards, each, "Projecting") for each in (case, given))
    for before, after in zip(*passes, strict=True):
        others = (before["fate"] == USED) & ~before.index.isin(support)
        least = float(
            np.min(
                (after["length"][others] / before["length"][others]).to_numpy() ** 2, initial=least
            )
        )
    return least


def _advice(n: int, p: int, size: int, effective: float, psi2: float, phi_min: float) -> list[str]:
    crowded, dependent = size * math.log(max(p, 2)) / n, effective < p / 2
    heavy = psi2 > 1.25 * _GAUSSIAN_PSI2
    faults = [
        *[f"the columns act like {effective:,.0f} independent ones, not {p:,}"] * dependent,
        *[f"s·log p is {crowded:.0%} of n"] * (crowded > 0.05),
    ]
    return [
        "Trust the default null (permutation with wild): "
        "it needs none of these conditions, only independent samples.",
        f"Do not trust the limit law: it will be too high, because {' and '.join(faults)}."
        if faults
        else "The limit law is a fair guide: the columns are nearly independent, "
        "and s·log p is small against n.",
        "Trust the multiplier bootstrap only for nearly Gaussian noise: "
        "some columns have heavy tails or rare values."
        if heavy
        else "The studentised multiplier bootstrap should do, "
        "if the noise has an even spread: the columns have light tails.",
        f"Some {size} columns are nearly collinear, "
        "so a LASSO or SCAD may pick stand-ins for the true features."
        if phi_min < 0.1
        else f"No {size} nearly collinear columns were found, which favours the LASSO and SCAD.",
        "The growth ratios should be small for the proofs. At real sample sizes they rarely are, "
        "and the constants are unknown, so use them only to compare designs.",
    ]
