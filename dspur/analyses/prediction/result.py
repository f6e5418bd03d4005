"""The result of `prediction_test`, and its null."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dspur.analyses.prediction.scores import SCORES
from dspur.kernels.blocks import Array
from dspur.report.figures import INK, Plot
from dspur.report.text import Line, percent, with_interval
from dspur.verdicts import montecarlo
from dspur.verdicts.joint import Statistic
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.tests import Test

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIE = 1e-9  # a replicate's score this close counts against the observed one


@dataclass(kw_only=True, repr=False, eq=False)
class ScoreNull(NullDistribution, kind="score_null"):
    """The cross-validated scores of replicates of noise. `samples` has one column of them."""

    scoring: str

    @property
    def _label(self) -> str:
        return _label_of(self.scoring)

    def pvalues(self, r: ArrayLike, size: int = 1) -> dict[str, Array]:
        """Each null's probability of a score at least as large as `r`."""
        scale = 1 if self.scoring in SCORES else np.abs(r)  # a scorer's may be in the data's units
        observed = np.asarray(r) - TIE * scale
        return {name: montecarlo.pvalue(null, observed) for name, null in self._at(size).items()}

    def tail_pvalue(self, r: float, size: int = 1) -> float:
        """No tail is fitted to scores, so this is `pvalue`."""
        return float(self.pvalue(r, size))

    def findings(self) -> Iterator[Line]:
        alpha = self.options["alpha"]
        yield (
            f"What chance gives: a median {self._label} of {self.quantile(0.5):.3f}, and over "
            f"{self.quantile(1 - alpha):.3f} in {percent(alpha)} of studies."
        )

    def aim(self) -> str:
        return f"We estimated the distribution of the cross-validated {self._label} of noise."

    def plots(self) -> dict[str, Plot]:
        return {"null": self.draw_histogram}

    def draw_histogram(
        self,
        ax: "Axes",
        observed: float | None = None,
        size: int = 1,
        threshold: float | None = None,
    ) -> None:
        """A score has a sign, unlike the correlations of other nulls."""
        super().draw_histogram(ax, None, size, threshold)
        if observed is not None:
            ax.axvline(observed, color=INK, linewidth=2, label="your data")
        ax.set_xlabel(f"cross-validated {self._label}")


@dataclass(kw_only=True, repr=False, eq=False)
class Prediction(Test, kind="prediction"):
    """Whether a model predicts better than chance: "beats chance", "chance" or "inconclusive".

    Attributes
    ----------
    score, scoring
        The cross-validated score, and its name: "r2", "roc_auc", "balanced_accuracy", "c_index",
        or that of a scikit-learn scorer.
    threshold, threshold_interval
        The score to beat, and its 95% Monte Carlo interval.
    folds
        How the samples were split, in words.
    """

    score: float
    scoring: str
    threshold: float
    threshold_interval: list[float]
    folds: str

    def statistic_of(self, method: str) -> Statistic:
        return Statistic(self.score, self.null.samples[method][:, 0], self.pvalues[method])

    def findings(self) -> Iterator[Line]:
        yield from self.verdict_lines()
        yield (
            f"Cross-validated {self._label}: {self.score:.3f}{self._given}, by {self._model} "
            f"in {self.folds}."
        )
        yield (
            f"Noise scores about {self.null.quantile(0.5):.3f}. To beat chance takes "
            f"{with_interval(self.threshold, self.threshold_interval)}."
        )
        yield self.pvalues_line()

    def aim(self) -> str:
        model = self._model
        if self.options["estimator"] is None:
            model += (
                " regression on the standardised features, with its penalty chosen by restricted "
                "maximum likelihood inside each training fold,"
            )
        return (
            f"We cross-validated {model} in {self.folds}, and compared its {self._label}"
            f"{self._given} with that of the same procedure refitted to each replicate."
        )

    def plots(self) -> dict[str, Plot]:
        return {"null": lambda ax: self.null.draw_histogram(ax, self.score)}

    @property
    def _label(self) -> str:
        return _label_of(self.scoring)

    @property
    def _model(self) -> str:
        described = self.options["estimator"]
        return "ridge" if described is None else f"the {described.split()[0]}"

    @property
    def _given(self) -> str:
        adjusted = self.options["degrees_of_freedom"] < self.n_samples - 1
        return " for what the covariates leave" if adjusted else ""


def _label_of(scoring: str) -> str:
    return SCORES[scoring].label if scoring in SCORES else scoring
