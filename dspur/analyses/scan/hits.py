"""The table of a scan's strongest features."""

import numpy as np
import pandas as pd

from dspur.analyses.scan.false_discoveries import hit_qvalues
from dspur.analyses.scan.maxima import Maxima
from dspur.study import marginals
from dspur.study.marginals import Marginals
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.features import feature_table
from dspur.verdicts.null import NullDistribution


def hit_table(
    run: Run, trait: Trait, leaders: Marginals, null: NullDistribution, maxima: list[Maxima]
) -> pd.DataFrame:
    """The top features, which are the ranked `leaders`, and every significant one."""
    design, alpha, top = run.study.design, run.study.alpha, null.options["top"]
    if len(leaders) < null.n_tested and null.pvalue(leaders.correlation[-1]) <= alpha:
        # More features may be significant than the scan kept.
        leaders = _beyond(run, trait, null.quantile(1 - alpha) - 1e-6).ranked()
        count = np.count_nonzero(null.pvalue(leaders.correlation) <= alpha)
        leaders = leaders.take(slice(max(top, count)))
    labels = design.labels.take(leaders.position)
    n_tests = null.n_tested * len(trait.contrasts)
    qvalues = hit_qvalues(np.abs(leaders.correlation), n_tests, null, maxima)
    return feature_table(leaders, labels, null, design.genotypes, qvalues)


def _beyond(run: Run, trait: Trait, threshold: float) -> Marginals:
    positions = [
        piece.position[np.abs(piece.correlation) > threshold]
        for contrast in trait.contrasts
        for piece in marginals.everything(run, contrast, "Collecting hits")
    ]
    return marginals.exact(run, trait, np.unique(np.concatenate(positions)))
