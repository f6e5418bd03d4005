"""A paragraph for a paper's methods: the null, the replicates, the seed, versions and citation."""

from typing import Any

from dspur.report.text import names

_CITATION = (
    "Fan J, Shao Q-M, Zhou W-X (2018). Are discoveries spurious? Distributions of maximum "
    "spurious correlations and their applications. Annals of Statistics 46(3)."
)
_NULLS = {
    "permutation": "permutations of the response's residuals",
    "wild": "random sign flips of the response's leverage-corrected residuals",
    "multiplier": "Gaussian multiplier draws",
    "shift": (
        "circular shifts of the response's residuals (joined to their mirror image if short and "
        "persistent)"
    ),
    "simulated": "simulations with independent Gaussian features",
}


def methods(result: Any) -> str:
    options, null = result.options, getattr(result, "null", result)
    sentences = [
        f"We analysed {result.n_samples:,} samples and {result.n_features:,} features.",
        _aim(result),
    ]
    adjustments = [
        *[f"projecting out {names(options.get('covariates') or [], 30)}"]
        * bool(options.get("covariates")),
        *[f"projecting out {options.get('pcs')} principal components"] * bool(options.get("pcs")),
        *["comparing and permuting within strata"] * bool(options.get("strata")),
        *["resampling whole clusters"] * bool(options.get("clusters")),
        *[f"resampling blocks of {options.get('block_length')} samples"]
        * bool(options.get("block_length")),
        *["whitening by a one-component mixed model"] * bool(options.get("kinship")),
        *[f"differencing to order {options.get('difference')}"] * bool(options.get("difference")),
        *[f"lagging the features by {options.get('lag')}"] * bool(options.get("lag")),
        *["a rank-based normal transform of the response"] * bool(options.get("rank_normal")),
        *[f"leaving out minor allele counts under {options.get('min_mac', 0):g}"]
        * bool(options.get("min_mac")),
        *[f"leaving out minor allele frequencies under {options.get('maf', 0):g}"]
        * bool(options.get("maf")),
        *[f"leaving out features over {options.get('max_missing', 1):.0%} missing"]
        * (options.get("max_missing", 1) < 1),
    ]
    if adjustments:
        sentences.append(f"The analysis included {'; '.join(adjustments)}.")
    if samples := getattr(null, "samples", None):
        counts = " and ".join(
            f"{len(values):,} {_NULLS[method]}" for method, values in samples.items()
        )
        larger = ", taking the larger p-value and threshold of the two" * (len(samples) > 1)
        sentences.append(
            f"The null distribution came from {counts}{larger} "
            f"(seed {result.seed}, level {options['alpha']:g})."
        )
    if hasattr(result, "verdict"):
        sentences.append(f"The verdict was “{result.verdict}” (p = {result.pvalue:.2g}).")
    versions = dict(result.versions)
    own, others = (
        versions.pop("dspur"),
        ", ".join(f"{name} {number}" for name, number in versions.items()),
    )
    return " ".join(
        [*sentences, f"Computations used dspur {own} ({others}), following {_CITATION}"]
    )


def _aim(result: Any) -> str:
    options = result.options
    search = "exact search" if options.get("search") == "exact" else "forward selection with swaps"
    search = "the same selection procedure, refitted" if options.get("selector") else search
    if options.get("prespecified"):
        return "We tested the multiple correlation of a prespecified set of features."
    form = "partial correlation" if options.get("rescale") else "correlation"
    return {
        "discovery": (
            "We compared the best prefix of the selected features, "
            "in forward order, with the maximum spurious correlation "
            f"over models of 1 to {options.get('max_size')} features ({search})."
        ),
        "scan": (
            "We controlled the family-wise error rate "
            "with the null distribution of the largest absolute correlation."
        ),
        "exogeneity": (
            f"We tested exogeneity with the largest absolute {form} "
            "between the residuals and the unselected features."
        ),
        "null": "We estimated the distribution of the maximum spurious correlation.",
        "max_correlation": (
            f"We searched for the subset with the largest multiple correlation ({search})."
        ),
        "path": (
            f"We compared a {str(options.get('penalty')).upper()} path "
            "with the maximum spurious correlation at each size."
        ),
        "diagnosis": "We bounded the design's sparse and restricted eigenvalues.",
    }[result.kind]
