"""One self-contained HTML page: the answer first, then plots, tables and the methods."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from dspur.report.figures import Plot, figure
from dspur.report.headings import heading_of
from dspur.report.text import Line

_ROWS = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.7rem; margin-bottom: .4rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
p { margin: .4rem 0; overflow-wrap: anywhere } img { max-width: 100% }
section + section { border-top: 2px solid #b8c4d0; margin-top: 3rem }
.answer { border-left: 6px solid #5b7c99; background: #f3f6f9; padding: .2rem 1.2rem .8rem }
.doubtful { border-color: #d9a441 } .scroll { overflow: auto; max-height: 26rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: left; border-bottom: 1px solid #dde3e9 }
th { position: sticky; top: 0; background: white }
"""


@dataclass(frozen=True)
class Section:
    """What a page says of one result."""

    title: str
    answer: Sequence[Line]
    doubtful: bool
    plots: Mapping[str, Plot]
    plot_title: str
    parts: Mapping[str, Sequence[Line]]  # by heading


def page(sections: Sequence[Section]) -> str:
    body = "\n".join(f"<section>{''.join(_section(section))}</section>" for section in sections)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>dspur report</title><style>{_STYLE}</style></head>\n"
        f"<body>{body}</body></html>\n"
    )


def fragment(lines: Sequence[Line]) -> str:
    """A summary for a notebook, where a dollar sign must not start a formula."""
    headline, *rest = lines
    body = f"<h4>{escape(str(headline))}</h4>{_lines(rest)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _section(section: Section) -> Iterator[str]:
    style = "answer doubtful" if section.doubtful else "answer"
    yield f'<div class="{style}"><h1>{escape(section.title)}</h1>{_lines(section.answer)}</div>'
    if section.plots:
        picture = io.BytesIO()
        drawing = figure([(plot, section.plot_title) for plot in section.plots.values()])
        drawing.savefig(picture, format="png", dpi=110, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        yield f'<h2>Plots</h2><img alt="Plots: {", ".join(section.plots)}" src="{source}">'
    for heading, lines in section.parts.items():
        if any(map(len, lines)):
            yield f"<h2>{escape(heading)}</h2>{_lines(lines)}"


def _lines(lines: Sequence[Line]) -> str:
    return "".join(
        f"<p>{escape(line)}</p>" if isinstance(line, str) else _table(line) for line in lines
    )


def _table(table: pd.DataFrame) -> str:
    shown = table[:_ROWS].rename(columns=heading_of)
    with pd.option_context("display.max_colwidth", None):
        html = shown.to_html(
            index=False, border=0, na_rep="", justify="left", float_format="{:.3g}".format
        )
    more = f"<p>The first {_ROWS} of {len(table):,} rows.</p>" if len(table) > _ROWS else ""
    return f'<div class="scroll">{html}</div>{more}'
