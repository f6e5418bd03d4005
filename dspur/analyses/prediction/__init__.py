"""Does a model predict held-out samples better than it predicts noise?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np

from dspur.analyses.prediction.folds import Samples, make_splits
from dspur.analyses.prediction.result import TIE, Prediction, ScoreNull
from dspur.analyses.prediction.ridge import Grams
from dspur.analyses.prediction.scoring import Scoring
from dspur.analyses.prediction.targets import Target
from dspur.analyses.prediction.validation import Validation
from dspur.analyses.refitting import REFIT_RESAMPLES, Procedure
from dspur.engine.waves import Request
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array
from dspur.options.keywords import with_options
from dspur.options.sets import PredictionOptions
from dspur.study.kinship import MOST_RELATED
from dspur.study.outcomes import FAMILIES, LeastSquares
from dspur.study.run import Run
from dspur.study.study import RESAMPLES, Study, prepare
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, diffuse, refuse_copy
from dspur.verdicts.jobs import Job
from dspur.verdicts.records import record_of
from dspur.verdicts.rule import BEATS, CHANCE, Answer, Evidence, decide
from dspur.verdicts.several import Results

_BEATS = (
    "The model predicts samples that it has not seen better than it predicts noise. That does not "
    "say which features matter, or that it will do as well in another cohort."
)
_OVERFITS = (
    "The features carry a signal: the model does better on this response than on noise. But it "
    "still does worse than guessing the mean, so it needs more shrinkage."
)
_CHANCE = "The model predicts noise about as well as it predicts this response."


@with_options
def prediction_test(
    X: object,
    y: object,
    estimator: object = None,
    *,
    cv: object = 5,
    scoring: object = None,
    **options: Unpack[PredictionOptions],
) -> Prediction | Results[Prediction]:
    """Test whether a model of `X` predicts `y`, in cross-validation, better than chance.

    Parameters
    ----------
    X
        The whole design, samples × features: anything that `dspur.open` takes. Leave any screening
        of the features to the estimator, which then does it inside each fold.
    y
        The response, a table of several, a file, or the name of a column of the design.
    estimator
        A scikit-learn estimator or pipeline, to be cloned and refitted for each fold and
        replicate. None is ridge regression, tuned inside each training fold.
    cv
        The number of folds, which keep clusters whole and predict a series only from its past. Or
        a scikit-learn splitter, or pairs of training and test rows.
    scoring
        "r2", "roc_auc", "balanced_accuracy" or "c_index"; None chooses by the kind of response.
        With an estimator, also any scikit-learn scorer.
    """
    procedure = None if estimator is None else Procedure.of(estimator)
    if procedure and not hasattr(estimator, "predict"):
        raise InputError(
            f"A {type(estimator).__name__} cannot predict. End the pipeline in a model."
        )
    chosen = Scoring.of(scoring, procedure)
    n_resamples = RESAMPLES if procedure is None else REFIT_RESAMPLES
    study = prepare(X, y, options, n_resamples=n_resamples, families=FAMILIES)
    if chosen.needs_classes and options["family"] == "auto" and any(map(_is_coded, study.traits)):
        as_classes = {**options, "family": "multiclass"}
        study = prepare(X, y, as_classes, n_resamples=n_resamples, families=FAMILIES)
    if procedure:
        study = procedure.suited(study)
        procedure = procedure.seeded(study.seed)
    else:
        _require_few_samples(study)
    cv = list(cv) if isinstance(cv, Iterator) else cv
    splits = [make_splits(cv, _samples(study, trait), study.seed) for trait in study.traits]

    def compute(run: Run) -> Iterator[Prediction]:
        checker = Checker(run)
        grams = Grams(run.shards)
        for trait, own in zip(run.traits, splits, strict=True):
            target = Target.of(trait)
            validation = Validation(trait, target, chosen.score(trait, target), own)
            yield _judge(run, validation, procedure, grams, checker)

    own = {"estimator": procedure and procedure.description, "scoring": chosen.name}
    return Job(study, Prediction, own, [each.key for each in splits]).answer(compute)


def _is_coded(trait: Trait) -> bool:
    """Whether it was taken for a quantity, but could be the codes of classes."""
    return isinstance(trait.outcome, LeastSquares) and not (trait.values % 1).any()


def _require_few_samples(study: Study) -> None:
    n = max(trait.layout.n for trait in study.traits)
    if n > MOST_RELATED:
        raise InputError(
            f"The default ridge takes up to {MOST_RELATED:,} samples, not {n:,}. Test some of them "
            f"with {option('keep', ...)}, or pass a scikit-learn estimator."
        )


def _samples(study: Study, trait: Trait) -> Samples:
    """A forecast is split by time alone, even where its units are clusters for the null."""
    timeline, rows = study.timeline, trait.layout.rows
    samples = Samples(rows, trait.values, trait.exchange.clusters)
    if timeline.stated or (timeline.dated and samples.clusters is None):
        times = timeline.periods.steps[rows]
        return replace(samples, clusters=None, times=times, gap=max(timeline.lag - 1, 0))
    return samples


def _judge(
    run: Run,
    validation: Validation,
    procedure: Procedure | None,
    grams: Grams,
    checker: Checker,
) -> Prediction:
    # The checks look at the best single feature, of the class that has the best.
    contrasts = validation.trait.contrasts
    (tops,) = run.scan([[Request(contrast.observed) for contrast in contrasts]], "Scanning")
    strongest = int(np.argmax([top.correlations.max() for top in tops]))
    best, trait = tops[strongest], contrasts[strongest]
    record = record_of(run, validation.trait, best.status_counts)
    leading = best.columns[best.columns >= 0]
    refuse_copy(run, trait, leading)
    if procedure:
        observed, replicates = validation.with_estimator(run, procedure)
    else:
        observed, replicates = validation.with_ridge(run, grams.of(trait.layout))
    samples = {method: scores[:, None] for method, scores in replicates.items()}
    null = ScoreNull(samples=samples, scoring=validation.score.name, **record)
    pvalues = {method: float(p) for method, p in null.pvalues(observed).items()}
    unbeaten = [method for method, scores in samples.items() if _tops(observed, scores)]
    checks = [c for c in checker.check(trait, leading, pvalues) if c.name != diffuse.NAME]
    verdict = decide(
        run.study,
        trait,
        Evidence(null, pvalues, unbeaten),
        checks,
        significant=Answer(BEATS, _BEATS if observed > validation.score.chance else _OVERFITS),
        otherwise=Answer(CHANCE, _CHANCE),
    )
    level = 1 - run.study.alpha
    return Prediction(
        score=observed,
        scoring=validation.score.name,
        threshold=null.quantile(level),
        threshold_interval=null.quantile_interval(level),
        folds=validation.splits.description,
        **verdict,
        **null.record(),
    )


def _tops(observed: float, scores: Array) -> bool:
    """Whether no replicate does better. A model that ties with all of them has learnt nothing."""
    return bool(scores.min() < observed - TIE and scores.max() <= observed + TIE)
