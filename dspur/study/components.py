"""Principal components of the design, as covariates for stratified samples."""

import numpy as np

from dspur.engine.shards import Shards
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.study.gram import in_design_order, times_gram
from dspur.study.study import Study
from dspur.study.trait import Trait

_PASSES = 20


def with_components(shards: Shards, study: Study, count: int) -> list[Trait]:
    found: dict[str, Array] = {}
    adjusted = []
    for trait in study.traits:
        trait.require_freedom(count)
        plain = study.genome.whole(in_design_order(trait.layout))
        if plain.key not in found:
            found[plain.key] = components(shards, plain, count)
        places = np.searchsorted(plain.rows, trait.layout.rows)
        adjusted.append(trait.given(found[plain.key][:, places]))
    return adjusted


def components(shards: Shards, layout: Layout, count: int) -> Array:
    """The leading principal components (one a row), by block Krylov iteration: a pass a step."""
    n = layout.n
    block = np.random.default_rng(0).standard_normal((min(count + 20, n), n))
    basis = np.empty((0, n))
    images = np.empty((0, n))
    for _ in range(_PASSES):
        for _ in range(2):
            block = np.linalg.qr((block - (block @ basis.T) @ basis).T)[0].T
        block = block[: n - len(basis)]
        basis = np.vstack([basis, block])
        block = times_gram(shards, layout, block, "Principal components")
        images = np.vstack([images, block])
        values, mix = (part[..., ::-1][..., :count] for part in np.linalg.eigh(images @ basis.T))
        errors = np.linalg.norm(mix.T @ images - values[:, None] * (mix.T @ basis), axis=1)
        if len(basis) == n or (errors <= 1e-5 * values + 1e-10 * values[0]).all():
            break
    return (mix.T @ basis)[values > 1e-9 * values[0]]
