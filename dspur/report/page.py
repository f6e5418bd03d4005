"""One self-contained HTML page: the verdict first, then plots, tables, checks and the methods."""

import base64
import io
from collections.abc import Iterator
from html import escape
from typing import Any

import pandas as pd

from dspur.report import plots, text
from dspur.report.methods import methods

# These columns go first, because a wide table scrolls.
_LEADING = ("feature", "chromosome", "position", "correlation", "pvalue", "pvalue_adjusted")
_ROWS = 200
_TABLES = {
    "steps": "Each feature, given those before it",
    "hits": "Top features",
    "leaders": "Features most correlated with the residuals",
    "path": "The path",
}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.7rem; margin-bottom: .4rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
p { margin: .4rem 0; overflow-wrap: anywhere } img { max-width: 100% }
section + section { border-top: 2px solid #b8c4d0; margin-top: 3rem }
.answer { border-left: 6px solid #5b7c99; background: #f3f6f9; padding: .2rem 1.2rem .8rem }
.inconclusive { border-color: #d9a441 } .scroll { overflow: auto; max-height: 26rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: left; border-bottom: 1px solid #dde3e9 }
th { position: sticky; top: 0; background: white }
"""


def page(results: list[Any]) -> str:
    sections = "\n".join(
        f"<section>{''.join(_section(result, len(results) > 1))}</section>" for result in results
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>dspur report</title><style>{_STYLE}</style></head>\n"
        f"<body>{sections}</body></html>\n"
    )


def fragment(result: Any) -> str:
    """The summary, for a notebook, where a dollar sign must not start a formula."""
    headline, *rest = text.findings(result)
    lines = "".join(map(_line, [*rest, *text.details(result)]))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(str(headline))}</h4>{lines}</div>'
    )


def _section(result: Any, named: bool) -> Iterator[str]:
    headline, *rest = text.findings(result)
    title = f"{result.response}. {headline}" if named else str(headline)
    doubt = " inconclusive" * (getattr(result, "verdict", "") == "inconclusive")
    words = [line for line in rest if isinstance(line, str) or not hasattr(result, "verdict")]
    yield f'<div class="answer{doubt}"><h1>{escape(title)}</h1>{"".join(map(_line, words))}</div>'
    picture = io.BytesIO()
    plots.figure([result]).savefig(picture, format="png", dpi=110, metadata={"Software": None})
    source, names = base64.b64encode(picture.getvalue()).decode(), ", ".join(plots.kinds(result))
    yield f'<h2>Plots</h2><img alt="Plots: {names}" src="data:image/png;base64,{source}">'
    for name, heading in _TABLES.items():
        if isinstance(table := getattr(result, name, None), pd.DataFrame) and len(table):
            more = f" (the first {_ROWS} of {len(table):,})" * (len(table) > _ROWS)
            order = sorted(table, key=lambda column: column not in _LEADING)
            yield f"<h2>{heading}{more}</h2>{_line(table[order][:_ROWS])}"
    if selected := getattr(result, "selected", None):
        yield f"<h2>Selected features</h2>{_line(text.names(selected, 1000))}"
    yield "<h2>What was used, and what was dropped</h2>" + "".join(
        map(_line, text.provenance(result))
    )
    if checks := getattr(result, "checks", None):
        outcomes = [
            "passed" if c["passed"] else "failed" if c["decisive"] else "noted" for c in checks
        ]
        table = pd.DataFrame(checks).assign(outcome=outcomes)[["name", "outcome", "finding"]]
        yield f"<h2>Checks of the assumptions</h2>{_line(table)}"
    yield f"<h2>Methods</h2>{_line(methods(result))}"


def _line(line: text.Line) -> str:
    if isinstance(line, str):
        return f"<p>{escape(line)}</p>"
    with pd.option_context("display.max_colwidth", None):
        table = line.to_html(
            index=False, border=0, na_rep="", justify="left", float_format="{:.3g}".format
        )
        return f'<div class="scroll">{table}</div>'
