"""Places on a genome."""

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array


def chromosome_key(names: pd.Series) -> Array:
    """One spelling for each chromosome: chr1, 01 and 1 agree, and so do chrM and MT."""
    codes, distinct = pd.factorize(names.astype(str))
    bare = distinct.str.strip().str.upper().str.replace(r"^(CHR)?0*(?=.)", "", regex=True)
    return np.array(["MT" if name == "M" else name for name in bare], object)[codes]
