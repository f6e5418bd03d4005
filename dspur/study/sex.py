"""Sex, which the tests of X and Y must allow for."""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.study.outcomes.least_squares import nominal_pvalue
from dspur.study.run import Run
from dspur.study.trait import Trait

ADJUSTED_APART = "Tests of the sex chromosomes were adjusted for sex."
ADJUSTED_ALL = "All tests were adjusted for sex, as they include the sex chromosomes."
_FOLLOWS = 1e-3  # a p-value
_RUNS = 8


def sex_covariates(run: Run, trait: Trait) -> Array:
    """What sex adds to the trait's covariates, as orthonormal columns; often nothing.

    Samples of unknown sex are a group of their own, so that none is lost.
    """
    layout, sex = trait.layout, run.study.genome.sex
    if sex is None:
        return np.empty((layout.n, 0))
    codes = sex[layout.rows]
    added = layout.given(codes == np.unique(codes)[:, None]).basis[:, layout.basis.shape[1] :]
    is_the_response = not all(contrast.length for contrast in trait.given(added.T).contrasts)
    return added[:, :0] if is_the_response else added


def unknown_sex_notes(run: Run, trait: Trait) -> list[str]:
    """Males have no heterozygous calls on X, which shows whether the trait follows sex."""
    genome = run.study.genome
    if genome.sex is not None or genome.chromosomes is None:
        return []
    name = genome.chromosomes.named("X")
    if name not in genome.sex_linked:
        return []
    columns = np.flatnonzero(genome.chromosomes.columns([name]))
    width = max(8, min(256, 2**20 // trait.layout.n))
    values = run.columns(
        trait, np.hstack([part[:width] for part in np.array_split(columns, _RUNS)])
    )
    if (np.abs(values - 1) > 1).any():  # these are not genotypes
        return []
    heterozygous = (np.abs(values - 1) < 0.5).sum(axis=0)
    looks_male = heterozygous <= 0.25 * np.quantile(heterozygous, 0.9)
    (unit,), _ = trait.layout.standardise(looks_male[None])
    r = max(abs(unit @ contrast.response) for contrast in trait.contrasts)
    if nominal_pvalue(r, trait.layout.freedom) > _FOLLOWS:
        return []
    return [
        "The response differs by sex, as far as the calls on X show it, but no sex was given, so "
        "X is not adjusted for it. Add a column named sex to the response's table."
    ]
