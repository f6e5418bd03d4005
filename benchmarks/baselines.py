"""The scan and forward selection in plain NumPy. The speed figures are ratios against these.

They are as fast as NumPy allows: float32, BLAS for every product, and no temporary array in a loop.
"""

from common import np  # which first sets BLAS up

SCAN_COLUMNS = 2048  # in one product, so that the scores stay in the cache
FORWARD_REPLICATES = 256  # that take each step together
_LEAST_LENGTH = 1e-4  # squared; keeps a column that the picks explain from dividing by zero


def standardised(values):
    """A float32 copy whose columns have mean 0 and length 1."""
    copy = np.array(values, np.float32)
    copy -= copy.mean(axis=0)
    copy /= np.sqrt(np.einsum("np,np->p", copy, copy))
    return copy


def permutations(y, count, rng):
    """`count` independent shuffles of the standardised response, one a row."""
    unit = standardised(y[:, None])[:, 0]
    return rng.permuted(np.broadcast_to(unit, (count, len(unit))), axis=1).copy()


def dense_scan(X, replicates):
    """The largest absolute correlation of each replicate (a row) with a column of X."""
    largest = np.zeros(len(replicates), np.float32)
    for first in range(0, X.shape[1], SCAN_COLUMNS):
        correlations = replicates @ standardised(X[:, first : first + SCAN_COLUMNS])
        np.maximum(largest, correlations.max(axis=1), out=largest)
        np.maximum(largest, -correlations.min(axis=1), out=largest)
    return largest


def dense_forward(X, replicates, size):
    """Forward selection's R for each replicate (a row) at sizes 1..size."""
    features = np.ascontiguousarray(standardised(X).T)
    starts = range(0, len(replicates), FORWARD_REPLICATES)
    groups = (replicates[start : start + FORWARD_REPLICATES] for start in starts)
    return np.concatenate([_forward(features, group, size) for group in groups])


def _forward(features, responses, size):
    """Each step's one product updates every feature's score and its remaining length²."""
    count, n = responses.shape
    scores = responses @ features.T
    lengths = np.ones_like(scores)
    work = np.empty_like(scores)
    floored = np.empty_like(scores)
    basis = np.empty((count, size, n), np.float32)
    coefficients = np.empty((count, size), np.float32)
    for step in range(size):
        np.maximum(lengths, _LEAST_LENGTH, out=floored)
        np.divide(np.square(scores, out=work), floored, out=work)
        direction = features[work.argmax(axis=1)]
        earlier = basis[:, :step]
        direction -= np.einsum("rk,rkn->rn", np.einsum("rkn,rn->rk", earlier, direction), earlier)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        basis[:, step] = direction
        coefficients[:, step] = np.einsum("rn,rn->r", direction, responses)
        if step + 1 < size:
            products = np.matmul(direction, features.T, out=work)
            scores -= np.multiply(products, coefficients[:, step, None], out=floored)
            lengths -= np.square(products, out=products)
    return np.sqrt(np.cumsum(coefficients**2, axis=1))
