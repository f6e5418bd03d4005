"""How often a list of features drawn at random does as well as the caller's."""

import numpy as np

from dspur.analyses.discovery.sizes import SizeTest
from dspur.engine.tasks import read_block
from dspur.kernels.blocks import Array
from dspur.kernels.panels import USED, finite_columns, statuses_of
from dspur.study.models import Model, forward_order
from dspur.study.run import Run
from dspur.study.trait import Trait

_SEED_KEY = 21  # beside the nulls' own
_POOL_CELLS = 2**22
_WORK = 2**29  # multiplications, which set the number of lists between 199 and 999


def random_pvalue(run: Run, trait: Trait, model: Model, size: int | None) -> float | None:
    """The share of lists as long as the model that fit the response as well, with itself.

    A list is judged as the selection was: by its best prefix of up to `size` features, in forward
    order, or as a whole if `size` is None. It is None if there is no other list to draw.
    """
    length = len(model.positions)
    pool = _pool(run, trait, length)
    if not model.rank or len(pool) <= length:
        return None
    steps = min(size or length, length, trait.layout.freedom)
    count = int(np.clip(_WORK // (length * steps * trait.layout.n), 199, 999))
    rng = np.random.default_rng([run.study.seed, _SEED_KEY])
    lists = (pool[rng.choice(len(pool), length, replace=False)] for _ in range(count))
    paths = np.array([_path(columns, trait.response, steps) for columns in lists])
    own = np.pad(model.path, (0, steps), "edge")[:steps]
    if size is None:
        paths, own = paths[:, -1:], own[-1:]
    return float(SizeTest.of(paths, own).pvalues(own).min())


def _pool(run: Run, trait: Trait, length: int) -> Array:
    """Unit residuals (one a row) of the usable columns or, of a large design, an even sample."""
    shards, layout = run.shards, trait.layout
    positions = shards.sample(max(min(_POOL_CELLS // layout.n, 2**15), 512, 4 * length))
    block = read_block(shards, positions)
    used = statuses_of(block, positions, layout) == USED
    return layout.standardise(finite_columns(block, positions, layout)[used])[0]


def _path(columns: Array, response: Array, steps: int) -> Array:
    """The multiple correlation at each step of forward selection."""
    taken = columns[forward_order(columns, response, steps)]
    gains = np.zeros(steps)
    gains[: len(taken)] = (response @ np.linalg.qr(taken.T)[0]) ** 2
    return np.sqrt(np.minimum(np.cumsum(gains), 1))
