import numpy as np
from helpers import at_most
from scipy.stats import false_discovery_control

import dspur

QUICK = {"n_resamples": 499, "scheduler": "synchronous"}


def test_qvalues_are_near_benjamini_and_hochbergs_on_gaussian_data(rng):
    X, y = rng.standard_normal((200, 800)), rng.standard_normal(200)
    X[:, :80] += 0.25 * y[:, None]
    hits = dspur.association_scan(X, y, rng=1, **QUICK).hits
    usual = false_discovery_control(hits["pvalue"])
    assert np.sum(hits["qvalue"] <= 0.05) >= 0.9 * np.sum(usual <= 0.05) > 40
    assert hits["qvalue"].is_monotonic_increasing
    assert (hits["qvalue"] <= hits["pvalue_adjusted"]).all()


def test_qvalues_hold_on_rare_variants_with_skewed_noise(rng):
    X = rng.binomial(2, rng.uniform(0.005, 0.03, 400), (300, 400)).astype(np.int8)
    ours = nominal = 0
    for seed in range(30):
        hits = dspur.association_scan(X, rng.lognormal(size=300), rng=seed, **QUICK).hits
        ours += hits["qvalue"].min() <= 0.05
        nominal += false_discovery_control(hits["pvalue"]).min() <= 0.05
    assert ours <= at_most(30) and nominal > 20


def test_a_strong_uncommon_variant_does_not_hide_the_next(rng):
    found = hidden = false = 0
    for seed in range(20):
        X = rng.binomial(2, np.append([0.02, 0.3], rng.uniform(0.02, 0.5, 300)), (1000, 302))
        y = 4 * X[:, 0] + 0.36 * X[:, 1] + rng.standard_normal(1000)
        both, wild = (
            set(
                dspur.association_scan(X, y, rng=seed, method=method, **QUICK).hits.query(
                    "significant"
                )["column"]
            )
            for method in ("auto", "wild")
        )
        found += 1 in both
        hidden += 1 not in wild
        false += bool(both - {0, 1})
    assert found >= 16 and hidden >= 6 and false <= at_most(20)
