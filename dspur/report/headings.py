"""Plain headings for the columns of a page's tables."""

_HEADINGS = {
    "beta": "Effect",
    "coef": "Coefficient",
    "column": "Column number",
    "count": "Significant variants",
    "high": "Upper limit",
    "low": "Lower limit",
    "missing": "Share missing",
    "n": "Samples",
    "n_near_duplicates": "How many",
    "n_samples": "Samples",
    "near_duplicates": "Hard to tell from",
    "neg_log10_pvalue": "−log₁₀ p",
    "pvalue": "P-value",
    "pvalue_adjusted": "Adjusted p-value",
    "qvalue": "Q-value",
    "se": "Standard error",
}


def heading_of(column: object) -> str:
    name = str(column)
    if name in _HEADINGS:
        return _HEADINGS[name]
    if name.startswith("pvalue_"):
        return f"P-value, {name.removeprefix('pvalue_')}"
    return (name[:1].upper() + name[1:]).replace("_", " ")
