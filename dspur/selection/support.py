"""The features that a penalty selects at the noise level."""

from dspur.kernels.blocks import Array
from dspur.study.run import Run
from dspur.study.trait import Trait


def penalised_support(run: Run, trait: Trait, penalty: str) -> Array:
    """For "lasso" or "scad"."""
    from dspur.selection.estimators import PENALTIES  # scikit-learn is slow to import
    from dspur.selection.problem import Problem

    problem = Problem(run.shards, trait)
    (theta,) = PENALTIES[penalty]().solve(problem, [problem.noise_alpha()])
    return problem.support(theta)
