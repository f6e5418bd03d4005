"""The ordinary test of one model that was fixed before the data were seen."""

import dask
import numpy as np

from dspur.engine.passes import count_fates
from dspur.engine.runner import share
from dspur.errors import InputError
from dspur.inference import verdicts
from dspur.inference.checks import Checker, leader
from dspur.inference.judging import Discovery
from dspur.inference.models import Model
from dspur.inference.null import NullDistribution, correlations
from dspur.inference.runs import Run
from dspur.inference.steps import step_table
from dspur.inference.verdicts import BEATS, CHANCE, INCONCLUSIVE
from dspur.kernels.blocks import Array
from dspur.kernels.families import Resamples
from dspur.study.cases import Case

_REASONS = {
    BEATS: (
        "These features fit better than they fit noise. "
        "That holds only if they were fixed before anyone saw this response."
    ),
    CHANCE: "These features fit noise about as well as they fit this response.",
}


def judge_fixed(run: Run, case: Case, model: Model, checker: Checker) -> Discovery:
    if not model.rank:
        raise InputError("None of the prespecified features varies among these samples.")
    run.study.require_freedom(case, model.rank - 1)
    alpha, size, basis, samples = run.study.options.alpha, model.rank, share(model.basis), {}
    best = leader(run, case, model.positions[:1])
    for resamples in run.study.nulls(case):
        numbers, node = (
            np.arange(1, resamples.families(run.study.resamples) * resamples.shifts),
            share(resamples),
        )
        parts = np.array_split(numbers, len(numbers) * case.layout.n // 2**22 + 1)
        tasks = [dask.delayed(_fits)(node, share(part), basis) for part in parts]
        samples[resamples.method] = np.concatenate(run.shards.runner.compute(tasks))
    null = NullDistribution(
        samples=samples, **run.record(case, count_fates(run.shards, case.layout))
    )
    pvalues, checks = (
        null.pvalues(model.correlation, size),
        checker.check(case, best, searched=False),
    )
    reasons = verdicts.doubts(
        run.study, case, null, pvalues, verdicts.tied_at_top(null, model.correlation, size), checks
    )
    verdict = INCONCLUSIVE if reasons else BEATS if max(pvalues.values()) <= alpha else CHANCE
    return Discovery(
        verdict=verdict,
        reasons=reasons or [_REASONS[verdict]],
        **verdicts.evidence(null, pvalues),
        checks=checks,
        selected=run.study.design.labels.names(model.positions),
        correlation=model.correlation,
        path=correlations(model.squares),
        thresholds=np.array([null.quantile(1 - alpha, k + 1) for k in range(size)]),
        size=size,
        threshold=null.quantile(1 - alpha, size),
        threshold_interval=null.quantile_interval(1 - alpha, size),
        steps=step_table(run, np.empty(0), model.positions[:0]),
        supported=[],
        **null.record(),
    )


def _fits(resamples: Resamples, numbers: Array, basis: Array) -> Array:
    return np.sqrt(np.cumsum((resamples.explicit(numbers) @ basis) ** 2, axis=1))
