"""Which of the theory's approximations a design can bear."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.tasks import read_block
from dspur.errors import counted
from dspur.kernels.blocks import Array
from dspur.kernels.panels import USED, statuses_of
from dspur.options.keywords import with_options
from dspur.options.sets import DiagnoseOptions
from dspur.report.figures import BAND, INK, Plot
from dspur.report.text import Line
from dspur.study import marginals
from dspur.study.run import Run
from dspur.study.study import prepare
from dspur.study.trait import Trait
from dspur.theory import conditions
from dspur.theory.conditions import Bounds
from dspur.verdicts.jobs import Job
from dspur.verdicts.replicates import single_feature_null
from dspur.verdicts.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 4096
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

    def findings(self) -> Iterator[Line]:
        yield f"The theory's conditions, for models of {counted(self.options['size'], 'feature')}"
        yield self.quantities
        yield from self.advice

    def aim(self) -> str:
        return "We bounded the design's sparse and restricted eigenvalues."

    def plots(self) -> dict[str, Plot]:
        return {"conditions": self._draw_conditions}

    def _draw_conditions(self, ax: "Axes") -> None:
        table = self.quantities[::-1]
        low, high = table["low"].clip(lower=1e-4), table["high"].clip(lower=1e-4)
        ends = high.fillna(10 * low.max())
        ax.hlines(table["name"], low, ends, color=BAND, linewidth=5, label="lies in this range")
        ax.plot(low, table["name"], "|", high, table["name"], "|", color=INK)
        ax.set(xscale="log", xlabel="value (0.0001 stands for less)")


@with_options
def diagnose(
    X: object,
    *,
    size: int | None = None,
    selected: object = None,
    cone: float = 3,
    **options: Unpack[DiagnoseOptions],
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
    seed = 0 if options["rng"] is None else options["rng"]
    study = prepare(X, None, {**options, "rng": seed}, needs_response=False)
    sparsity = study.size("size", size, usual=5)
    chosen = None if selected is None else selections.positions(selected, study.design)

    def compute(run: Run) -> list[Diagnosis]:
        return [_diagnose(run, run.traits[0], sparsity, chosen, cone)]

    diagnosis = Job(study, Diagnosis, {"size": sparsity, "cone": cone}, [chosen]).answer(compute)
    assert isinstance(diagnosis, Diagnosis)  # there is no response, let alone several
    return diagnosis


def sparse_eigenvalues(
    X: object, size: int, **options: Unpack[DiagnoseOptions]
) -> dict[str, Bounds]:
    """Bounds (`low`, `high`, `exact`) on "phi_min", "phi_max" and "gamma" at a size."""
    diagnosis = diagnose(X, size=size, **options)
    return {name: diagnosis[name] for name in ("phi_min", "phi_max", "gamma")}


def restricted_eigenvalue(
    X: object, size: int, cone: float = 3, **options: Unpack[DiagnoseOptions]
) -> Bounds:
    """Bounds on κ(size, cone)."""
    return diagnose(X, size=size, cone=cone, **options)["kappa"]


def orlicz_norms(X: object, **options: Unpack[DiagnoseOptions]) -> dict[str, Bounds]:
    """Lower bounds on "psi1" and "psi2": the largest norms of any one standardised column."""
    diagnosis = diagnose(X, size=1, **options)
    return {name: diagnosis[name] for name in ("psi1", "psi2")}


def _diagnose(run: Run, trait: Trait, size: int, chosen: Array | None, cone: float) -> Diagnosis:
    null = single_feature_null(run, trait, "Scanning")
    n = trait.layout.n
    p = null.n_tested
    positions = _sample(run, trait)
    columns, _ = trait.layout.standardise(run.columns(trait, positions))
    whole = len(positions) == p
    size = min(size, len(positions))
    least, most, worst = conditions.eigenvalues(columns, size, whole)
    gamma = Bounds(min(_root_ratio(most.low, least.high), 1e6), _root_ratio(most.high, least.low))
    kappa = conditions.restricted(columns, worst, cone, whole)
    psi1, psi2 = conditions.orlicz(columns)
    schur = _schur(run, trait, positions[worst] if chosen is None else chosen)
    support = "the most collinear subset" if chosen is None else "the selection"
    effective = null.effective_features()
    log_p = math.log(max(p, 2))
    bootstrap = Bounds(*(size * math.log(end * p * n) / n**0.2 for end in (gamma.low, gamma.high)))
    rows = [
        _row("phi_min", least, f"least eigenvalue of any {size} columns"),
        _row("phi_max", most, f"greatest eigenvalue of any {size} columns"),
        _row("gamma", gamma, "√(phi_max / phi_min)"),
        _row("kappa", kappa, f"restricted eigenvalue, cone {cone:g}"),
        _row("psi1", Bounds(psi1, math.inf), "sub-exponential norm; Gaussian columns have 0.80"),
        _row("psi2", Bounds(psi2, math.inf), "sub-Gaussian norm; Gaussian columns have 0.80"),
        _row("schur", schur, f"least variance left to a column by {support}"),
        _row("effective_features", effective, "independent features with the same threshold")
        | {"status": "estimate"},
        _row("limit_law", size * math.log(p * n) / n ** (1 / 7), "s·log(pn) / n^(1/7)"),
        _row("bootstrap", bootstrap, "s·log(gamma·pn) / n^(1/5)"),
        _row("residual_sparsity", size * log_p / math.sqrt(n), "s·log p / √n"),
        _row("residual_dimension", log_p / n ** (1 / 7), "log p / n^(1/7)"),
    ]
    record = null.record()
    if not whole:
        record["notes"].append(f"The bounds come from {len(positions):,} of the {p:,} features.")
    advice = list(_advice(n, p, size, effective, psi2, least.high))
    return Diagnosis(quantities=pd.DataFrame(rows), advice=advice, **record)


def _sample(run: Run, trait: Trait) -> Array:
    """The positions of an even sample of the columns that vary."""
    positions = run.shards.sample(max(128, min(_MOST_COLUMNS, 2**25 // trait.layout.n)), 32)
    used = statuses_of(read_block(run.shards, positions), positions, trait.layout) == USED
    if used.any():
        return positions[used]
    pieces = marginals.everything(run, trait, "Sampling")
    return np.concatenate([piece.position[piece.status == USED] for piece in pieces])[
        :_MOST_COLUMNS
    ]


def _root_ratio(top: float, bottom: float) -> float:
    return math.sqrt(top / bottom) if bottom > 1e-12 else math.inf


def _row(name: str, value: Bounds | float, meaning: str) -> dict[str, str | float]:
    bounds = value if isinstance(value, Bounds) else Bounds(value, value)
    return {
        "name": name,
        "low": bounds.low,
        "high": bounds.high if math.isfinite(bounds.high) else math.nan,
        "status": "exact" if bounds.exact else "bounds",
        "meaning": meaning,
    }


def _schur(run: Run, trait: Trait, support: Array) -> float:
    """The least share of its variance that any other column keeps, over the whole design."""
    given = trait.given(run.columns(trait, support))
    passes = (marginals.everything(run, each, "Projecting") for each in (trait, given))
    least = 1.0
    for before, after in zip(*passes, strict=True):
        others = (before.status == USED) & ~np.isin(before.position, support)
        least = float(np.min((after.length[others] / before.length[others]) ** 2, initial=least))
    return least


def _advice(
    n: int, p: int, size: int, effective: float, psi2: float, phi_min: float
) -> Iterator[str]:
    yield (
        "Trust the default null (permutation with wild): it needs none of these conditions, only "
        "independent samples."
    )
    faults = []
    if effective < p / 2:
        faults.append(f"the columns act like {effective:,.0f} independent ones, not {p:,}")
    if (crowding := size * math.log(max(p, 2)) / n) > 0.05:
        faults.append(f"s·log p is {crowding:.0%} of n")
    if faults:
        yield f"Do not trust the limit law: it will be too high, because {' and '.join(faults)}."
    else:
        yield (
            "The limit law is a fair guide: the columns are nearly independent, and s·log p is "
            "small against n."
        )
    if psi2 > 1.25 * _GAUSSIAN_PSI2:
        yield (
            "Trust the multiplier bootstrap only for nearly Gaussian noise: some columns have "
            "heavy tails or rare values."
        )
    else:
        yield (
            "The studentised multiplier bootstrap should do, if the noise has an even spread: the "
            "columns have light tails."
        )
    if phi_min < 0.1:
        yield (
            f"Some {size} columns are nearly collinear, so a LASSO or SCAD may pick stand-ins for "
            "the true features."
        )
    else:
        yield f"No {size} nearly collinear columns were found, which favours the LASSO and SCAD."
    yield (
        "The growth ratios should be small for the proofs. At real sample sizes they rarely are, "
        "and the constants are unknown, so use them only to compare designs."
    )
