"""Does a signature from LassoCV beat chance? One does, and one that looks as good does not."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

import dspur

rng = np.random.default_rng(3)
pathways = rng.standard_normal((90, 30)) @ (rng.random((30, 1500)) < 0.03)
genes = pd.DataFrame(pathways + rng.standard_normal((90, 1500))).add_prefix("gene")
outcomes = {
    "tumour size": genes["gene10"] - genes["gene20"] + rng.standard_normal(90),
    "shoe size": pd.Series(rng.standard_normal(90)),
}
for name, outcome in outcomes.items():
    lasso = LassoCV(alphas=np.geomspace(0.2, 0.1, 8), cv=3, max_iter=5000).fit(genes, outcome)
    print(
        f"\n== {name}: LassoCV keeps {np.count_nonzero(lasso.coef_)} genes, "
        f"R² = {lasso.score(genes, outcome):.2f}"
    )
    # Pass every gene that the LASSO saw, not just those that it kept.
    print(dspur.discovery_test(genes, outcome, lasso, rng=1))
