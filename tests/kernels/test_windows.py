import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dspur.kernels.blocks import pack
from dspur.kernels.layout import Filters, Layout
from dspur.kernels.windows import Maxima, Standardised
from dspur.nulls import Exchange, Permutation, Wild


@given(st.integers(0, 10**6), st.sampled_from([5, 33, 70]), st.sampled_from([Permutation, Wild]))
def test_a_window_sees_its_own_columns_and_no_others(seed, n, null_type):
    rng = np.random.default_rng(seed)
    distinct = rng.binomial(2, rng.uniform(0.02, 0.5, (150, 1)), (150, n)).astype(np.int8)
    counts = distinct[rng.integers(150, size=300)]  # copies lie on both sides of any edge
    ends = np.array([0, n])
    filters = Filters(excluded=np.arange(0, 300, 7))
    layout = Layout(rng.permutation(n), ends, np.empty((n, 0)), filters)
    block = Standardised(pack(counts), np.arange(300), layout)
    units, lengths = layout.standardise(counts[:, layout.rows])
    assert np.array_equal(block.lane >= 0, (lengths > 0) & (np.arange(300) % 7 > 0))

    start = rng.integers(270)
    window = np.arange(start, rng.integers(start + 30, 301))
    window = window[block.lane[window] >= 0]
    lanes = block.lane[window]
    (response,), _ = layout.standardise(rng.standard_normal((1, n)))
    r = units[window] @ response
    np.testing.assert_allclose(block.correlations(response, lanes), r, atol=1e-6)

    null = null_type(layout, Exchange(ends, layout.rows), response, seed)
    batch = null.batch(range(null.families(200)))
    observed = np.abs(r).max()
    maxima = Maxima(slice(1, 201), observed, np.zeros(20))
    maxima.scan(batch, block.covering(lanes, batch.scheme.widths))
    truth = np.abs(null.explicit(np.arange(1, 201)) @ units[window].T).max(axis=1)
    matter = truth >= min(observed, np.sort(truth)[-20])
    np.testing.assert_allclose(maxima.values[matter], truth[matter], atol=1e-5)
    assert (maxima.values <= truth + 1e-5).all()
