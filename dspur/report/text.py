"""The few plain lines that a result prints as."""

import textwrap
from collections.abc import Iterator
from typing import Any, TypeAlias

import pandas as pd

Line: TypeAlias = str | pd.DataFrame
_SKIPPED = {
    "constant": "constant",
    "rare": "too rare",
    "missing": "too often missing",
    "excluded": "excluded",
}


def summary(result: Any) -> str:
    lines = [*findings(result), *details(result)]
    return "\n".join(
        _table(line) if isinstance(line, pd.DataFrame) else _wrap(line) for line in lines
    )


def findings(result: Any) -> Iterator[Line]:
    """The answer, starting with one headline."""
    writers = {
        "discovery": _discovery,
        "scan": _scan,
        "exogeneity": _exogeneity,
        "null": _null,
        "max_correlation": _max_correlation,
        "path": _path,
        "diagnosis": _diagnosis,
    }
    yield from writers[result.kind](result)


def details(result: Any) -> Iterator[str]:
    """Failed checks that the verdict has not already given, then `provenance`."""
    for check in getattr(result, "checks", ()):
        if not check["passed"] and check["finding"] not in getattr(result, "reasons", ()):
            yield f"Note: {check['finding']}"
    yield from provenance(result)


def provenance(result: Any) -> Iterator[str]:
    """What was analysed, and how."""
    yield from result.notes
    skipped = ", ".join(f"{count:,} {_SKIPPED[why]}" for why, count in result.skipped.items())
    line = f"Data: {result.n_samples:,} samples × {result.n_features:,} features"
    line += f" (left out: {skipped})" * bool(skipped)
    if covariates := result.options.get("covariates"):
        line += f", given {names(covariates)}"
    samples = getattr(getattr(result, "null", result), "samples", {})
    counts = " and ".join(f"{len(null):,} {method}" for method, null in samples.items())
    yield line + (f". {counts} replicates, seed {result.seed}." if counts else ".")


def names(features: list[Any], most: int = 8) -> str:
    more = f" and {len(features) - most} more" * (len(features) > most)
    return ", ".join(map(str, features[:most])) + more


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _wrap(line: str) -> str:
    # A name from a file must not move the cursor or recolour the terminal.
    line = "".join(character if character.isprintable() else " " for character in line)
    return textwrap.fill(
        line, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _table(table: pd.DataFrame) -> str:
    text = table.to_string(index=False, na_rep="", float_format="{:.3g}".format)
    return "\n".join(
        "  " + "".join(c if c.isprintable() else " " for c in line) for line in text.split("\n")
    )


def _verdict(result: Any) -> Iterator[Line]:
    yield f"Verdict: {result.verdict} (p = {result.pvalue:.2g})"
    yield from result.reasons


def _pvalues(result: Any) -> str:
    each = ", ".join(f"{method} {p:.2g}" for method, p in result.pvalues.items())
    line = "P-values: {} (Monte Carlo interval {:.2g} to {:.2g})".format(
        each, *result.pvalue_interval
    )
    if result.pvalue_estimate is not None:
        line += f"; a fitted tail estimates {result.pvalue_estimate:.0e}"
    return line + "."


def _to_beat(result: Any) -> str:
    return "{:.3f} (Monte Carlo interval {:.3f} to {:.3f})".format(
        result.threshold, *result.threshold_interval
    )


def _count(count: int, noun: str = "feature") -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _discovery(result: Any) -> Iterator[Line]:
    yield from _verdict(result)
    if not result.size:
        return
    best, count = names(result.selected[: result.size]), len(result.selected)
    yield (
        f"Best fit: R = {result.path[result.size - 1]:.3f} with {best}. "
        f"To beat chance takes {_to_beat(result)}."
    )
    if not result.options.get("prespecified"):
        doubt = " (in doubt, as above)" * (result.verdict == "inconclusive")
        yield f"Supported one at a time{doubt}: {names(result.supported) or 'none'}."
        for step in result.steps[result.steps["passes"] & (result.steps["near_duplicates"] != "")][
            :3
        ].itertuples():
            yield (
                f"{step.feature} is hard to tell from {names(step.near_duplicates.split(', '), 4)}."
            )
    whole = f"Whole selection: R = {result.correlation:.3f} with {_count(count)}"
    if count > result.size and result.whole_pvalue is None:
        yield f"{whole}, too many to compare with chance at that size."
    elif count > result.size:
        yield (
            f"{whole}; at that size chance reaches {result.whole_threshold:.3f} "
            f"(p = {result.whole_pvalue:.2g})."
        )
    yield _pvalues(result)


def _scan(result: Any) -> Iterator[Line]:
    yield from _verdict(result)
    yield (
        f"Threshold: |r| > {_to_beat(result)}, a nominal p of {result.threshold_pvalue:.2g}; "
        f"Bonferroni's is {result.bonferroni:.2g}."
    )
    shown = [
        "feature",
        "chromosome",
        "position",
        "correlation",
        "beta",
        "se",
        "pvalue",
        "pvalue_adjusted",
    ]
    yield result.hits.filter(shown).head(min(10, max(3, result.hits["significant"].sum())))
    yield _pvalues(result)


def _null(result: Any) -> Iterator[Line]:
    alpha, sizes = result.options["alpha"], range(1, result.max_size + 1)
    yield f"What chance gives: noise passes each threshold in {percent(alpha)} of searches."
    yield pd.DataFrame(
        {
            "size": sizes,
            "median R": [f"{result.quantile(0.5, size):.4f}" for size in sizes],
            "threshold": [f"{result.quantile(1 - alpha, size):.4f}" for size in sizes],
            "Monte Carlo interval": [
                "{:.4f} to {:.4f}".format(*result.quantile_interval(1 - alpha, size))
                for size in sizes
            ],
        }
    )
    if result.options.get("studentised") and result.quantile(1 - alpha) < 1:
        yield (
            "At size 1 the design acts like "
            f"{result.effective_features(alpha):,.0f} independent features."
        )


def _max_correlation(result: Any) -> Iterator[Line]:
    proof = "proven best" if result.certified else "the best found"
    yield f"R = {result.correlation:.4f} with {_count(len(result.features))}, {proof}."
    yield pd.DataFrame({"feature": result.features, "coef": result.coef})


def _exogeneity(result: Any) -> Iterator[Line]:
    yield f"Verdict on exogeneity: {result.verdict} (p = {result.pvalue:.2g})"
    yield from result.reasons
    yield f"Fitted features: {names(result.selected) or 'none'}."
    yield f"Statistic: T = {result.statistic:.3f}. To reject takes {_to_beat(result)}."
    if result.culprits:
        yield f"Columns responsible: {names(result.culprits)}."
    yield f"{_pvalues(result)} The Gumbel limit gives {result.gumbel_pvalue:.2g}."


def _path(result: Any) -> Iterator[Line]:
    penalty = result.options["penalty"].upper()
    if result.stop is None:
        yield f"No model on the {penalty} path fits better than chance at its size."
    else:
        end = result.stop == result.path["alpha"].iloc[-1]
        where = (
            "the path ends, still above chance"
            if end
            else "smaller penalties fit no better than chance"
        )
        yield (
            f"Stop the {penalty} at alpha = {result.stop:.3g}, "
            f"with {_count(len(result.selected))}: {where}."
        )
        yield f"Supported one at a time: {names(result.supported) or 'none'}."
    yield result.path.drop_duplicates("size", keep="last")


def _diagnosis(result: Any) -> Iterator[Line]:
    yield f"The theory's conditions, for models of {_count(result.options['size'])}"
    yield result.quantities
    yield from result.advice
