"""The ordinary test of one model that was fixed before the data were seen."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dspur.analyses.discovery.classes import Judged, strongest
from dspur.analyses.discovery.refit import refit
from dspur.analyses.discovery.result import Discovery
from dspur.analyses.discovery.steps import step_table
from dspur.engine.tasks import map_replicates
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.nulls import Null
from dspur.study.models import Model, selected_model
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import null_of, over_classes
from dspur.verdicts.rule import BEATS, CHANCE, Answer, Evidence, decide

_BEATS = (
    "These features fit better than they fit noise. "
    "That holds only if they were fixed before anyone saw this response."
)
_CHANCE = "These features fit noise about as well as they fit this response."


def judge_prespecified(run: Run, positions: Array) -> Iterator[Judged]:
    checker = Checker(run)
    for trait in run.traits:
        models = {each: selected_model(run, each, positions) for each in trait.contrasts}
        for model in models.values():
            if not model.rank:
                raise InputError("None of the prespecified features varies among these samples.")
            trait.require_freedom(model.rank - 1)
            refuse_copy(run, trait, model.leading)
        best = over_classes(_replicates(run, *pair) for pair in models.items())
        null = null_of(run, trait, best, run.alone(trait).status_counts)
        yield strongest(trait, [_judge(run, *pair, null, checker) for pair in models.items()])


def _judge(
    run: Run, trait: Trait, model: Model, null: NullDistribution, checker: Checker
) -> Judged:
    evidence = replace(Evidence.of(null, model.correlation, model.rank), tail=None)
    level = 1 - run.study.alpha
    threshold = null.quantile(level, model.rank)
    checks = checker.check(
        trait, model.leading, evidence.pvalues, threshold=threshold, size=model.rank, searched=False
    )
    verdict = decide(
        run.study,
        trait,
        evidence,
        checks,
        significant=Answer(BEATS, _BEATS),
        otherwise=Answer(CHANCE, _CHANCE),
    )
    result = Discovery(
        selected=run.names(model.positions),
        correlation=model.correlation,
        path=model.path,
        thresholds=np.array([null.quantile(level, size + 1) for size in range(model.rank)]),
        size=model.rank,
        threshold=threshold,
        threshold_interval=null.quantile_interval(level, model.rank),
        steps=step_table(run, np.empty(0), model.positions[:0], []),
        supported=[],
        optimistic=False,
        **refit(run, trait, model, model.rank),
        **verdict,
        **null.record(),
    )
    return Judged(trait, model, result)


def _replicates(run: Run, trait: Trait, model: Model) -> list[Array]:
    """For each null, each replicate's correlation with each prefix of the model."""
    each = max(1, 2**22 // trait.layout.n)
    paths = []
    for null in run.study.nulls(trait):
        numbers = np.arange(null.count(run.study.n_resamples))
        label = f"Fitting noise ({null.name})"
        paths.append(
            map_replicates(run.runner, label, _paths, numbers, null, model.basis, each=each)
        )
    return paths


def _paths(numbers: Array, null: Null, basis: Array) -> Array:
    return np.sqrt(np.cumsum((null.explicit(numbers) @ basis) ** 2, axis=1))
