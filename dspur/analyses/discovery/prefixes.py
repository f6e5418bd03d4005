"""The verdict on a selection, from its prefixes in forward order and the null."""

import numpy as np

from dspur.analyses.discovery.classes import Judged
from dspur.analyses.discovery.refit import refit
from dspur.analyses.discovery.result import Discovery
from dspur.analyses.discovery.sizes import best_size, size_tests
from dspur.analyses.discovery.steps import step_through
from dspur.errors import option
from dspur.kernels.blocks import Array
from dspur.study.models import Model
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.rule import BEATS, CHANCE, Answer, Evidence, decide, out_of_reach

_CHANCE = (
    "A search of this design finds as good a fit in noise, so this study cannot show that these "
    "features matter. They may still be real: showing it takes more samples, or fewer candidates "
    "chosen beforehand."
)
_NOTHING = "Nothing was selected that varies, so there is no discovery to test."


def judge_prefixes(
    run: Run,
    trait: Trait,
    model: Model,
    null: NullDistribution,
    searched: Array,
    checker: Checker,
    single: NullDistribution | None,
) -> Judged:
    """`searched` is what the null's search reaches on the response.

    `single` is the null of the best single feature, if that is known.
    """
    alpha = run.study.alpha
    path = model.path[: null.max_size]
    tested = path if model.rank else np.zeros(1)
    capped = np.minimum(tested, searched[: len(tested)] * (1 + 1e-6))
    tests = size_tests(null, searched)
    size = best_size(tests, capped)
    pvalues = {method: float(test.pvalues(capped).min()) for method, test in tests.items()}
    unbeaten = [method for method, test in tests.items() if model.rank and test.unbeaten(capped)]
    tail = None
    if out_of_reach(null, pvalues):
        tail = min(null.max_size * null.tail_pvalue(capped[size - 1], size), max(pvalues.values()))

    def objections(significant: bool) -> list[str]:
        if significant or max(test.pvalues(tested).min() for test in tests.values()) > alpha:
            return []
        return [
            "Your selection clears the threshold only where it fits better than dspur's search "
            "does on the same response, and the null is built on that search. To hold it against "
            f"an equal, pass your own procedure as selector=, or use {option('search', 'exact')}."
        ]

    thresholds, low, high = np.max([test.thresholds(alpha) for test in tests.values()], axis=0)
    threshold = float(thresholds[size - 1])
    verdict = decide(
        run.study,
        trait,
        Evidence(null, pvalues, unbeaten, tail),
        checker.check(trait, model.leading, pvalues, threshold=threshold, size=size),
        significant=Answer(BEATS, _beats(size)),
        otherwise=Answer(CHANCE, _CHANCE if model.rank else _NOTHING),
        objections=objections,
    )
    steps = step_through(run, trait, model, single)
    result = Discovery(
        selected=run.names(model.positions),
        correlation=model.correlation,
        path=path,
        thresholds=thresholds,
        size=min(size, model.rank),
        threshold=threshold,
        threshold_interval=[float(low[size - 1]), float(high[size - 1])],
        steps=steps,
        supported=steps["feature"][steps["passes"]].tolist(),
        **refit(run, trait, model, int(steps["passes"].sum())),
        **verdict,
        **null.record(),
    )
    return Judged(trait, model, result)


def _beats(size: int) -> str:
    lead = "first feature fits" if size == 1 else f"first {size} features fit"
    return (
        f"The {lead} better than a search of this design does on noise. That does not make every "
        "feature real: follow up the supported ones first."
    )
