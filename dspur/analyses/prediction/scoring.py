"""Which score a caller's `scoring` means, for each kind of response."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dspur.analyses.prediction.scores import (
    AUC,
    SCORES,
    BalancedAccuracy,
    Concordance,
    RSquared,
    Score,
    Scorer,
)
from dspur.analyses.prediction.targets import Target
from dspur.analyses.refitting import Procedure, described
from dspur.errors import InputError, listed, option
from dspur.study.trait import Trait, called

_OTHER_NAMES = {"auc": AUC.name, "concordance": Concordance.name, "cindex": Concordance.name}


@dataclass(frozen=True)
class Scoring:
    name: str | None  # None leaves it to the response
    scorer: Callable[..., float] | None
    classifier: bool

    @classmethod
    def of(cls, scoring: object, procedure: Procedure | None) -> "Scoring":
        classifier = bool(procedure and procedure.classifies)
        name = scoring.lower().replace("-", "_") if isinstance(scoring, str) else None
        name = _OTHER_NAMES.get(name or "", name)
        if scoring is None or name in SCORES:
            return cls(name, None, classifier)
        if procedure:
            from sklearn.metrics import get_scorer, get_scorer_names

            if name in get_scorer_names():
                return cls(name, get_scorer(name), classifier)
            if callable(scoring):
                return cls(f"score {described(scoring)[:8]}", scoring, classifier)
        raise InputError(
            f"{option('scoring')} must be one of {listed(SCORES)} or, with a scikit-learn "
            f"estimator, one of its scorers; not {scoring!r}."
        )

    @property
    def needs_classes(self) -> bool:
        return self.classifier or self.name in (AUC.name, BalancedAccuracy.name)

    def score(self, trait: Trait, target: Target) -> Score:
        if self.needs_classes and target.labels is None:
            what = "A classifier" if self.classifier else option("scoring", self.name)
            raise InputError(
                f"{what} needs classes, and the family of {called(trait.name)} is "
                f"{trait.outcome.family!r}."
            )
        if self.name == Concordance.name and target.survival is None:
            raise InputError(f"The C-index needs survival times: name the {option('event')}.")
        if self.name and self.scorer:
            if self.classifier and trait.layout.freedom < trait.layout.n - 1:
                raise InputError(
                    "scikit-learn's scorers of classes cannot allow for covariates or strata. "
                    f"Use {option('scoring', AUC.name)} or {BalancedAccuracy.name!r}."
                )
            return Scorer(self.name, self.scorer)
        if self.name == RSquared.name:
            return RSquared()
        if target.labels is None:
            return RSquared() if target.survival is None else Concordance()
        shares = np.bincount(target.labels.ravel()) / target.labels.size
        if self.name == AUC.name or (self.name is None and len(shares) == 2):
            return AUC()
        return BalancedAccuracy(shares)
