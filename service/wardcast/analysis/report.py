"""Self-contained HTML reports: one file that opens with no network.

errors = Grid(["Model", "MAE"], [["adaptive", 0.33]])
write_report(path, "Backtest", [Section("Errors", ["A paragraph.", errors, figure])])
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

if TYPE_CHECKING:
    import plotly.graph_objects as go

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_PLOT_CONFIG = {"showSendToCloud": False, "displaylogo": False, "responsive": True}
_PLOT_LAYOUT = {
    "colorway": COLOURS,
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1c2430"},
    "margin": {"l": 60, "r": 20, "t": 60, "b": 50},
}


@dataclass(frozen=True)
class Grid:
    """A table. Floats show three decimals, or three significant digits if tiny; None and NaN show as a dash."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs of plain text, tables and figures, in order."""

    title: str
    blocks: Sequence["str | Grid | go.Figure"]


def plot_text(text: str) -> str:
    """Users' text for a figure's title, legend or label, where Plotly would otherwise obey its HTML tags."""
    return str(escape(text))


def format_cell(cell: object) -> str:
    if cell is None or (isinstance(cell, Real) and math.isnan(cell)):
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Integral):
        return f"{int(cell):,}"
    if isinstance(cell, Real):
        return f"{float(cell):.3g}" if 0 < abs(float(cell)) < 0.001 else f"{float(cell):,.3f}"
    return str(cell)


def render_report(title: str, sections: Sequence[Section], summary: str = "") -> str:
    import plotly.graph_objects as go
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from plotly.offline import get_plotlyjs

    environment = Environment(
        loader=PackageLoader("wardcast.analysis"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"cell": format_cell, "plot": _plot}
    environment.tests["grid"] = lambda block: isinstance(block, Grid)
    has_figures = any(isinstance(block, go.Figure) for section in sections for block in section.blocks)
    return environment.get_template("report.html").render(
        title=title, summary=summary, sections=sections, plotly_js=Markup(get_plotlyjs() if has_figures else "")
    )


def write_report(path: Path, title: str, sections: Sequence[Section], summary: str = "") -> None:
    path.write_text(render_report(title, sections, summary), encoding="utf-8")


@cache
def _plot_style() -> "go.layout.Template":
    import plotly.graph_objects as go
    import plotly.io

    return go.layout.Template(plotly.io.templates["plotly_white"]).update(layout=_PLOT_LAYOUT)


def _plot(figure: "go.Figure", element_id: str) -> Markup:
    styled = type(figure)(figure).update_layout(template=_plot_style())
    return Markup(
        styled.to_html(
            config=_PLOT_CONFIG, include_plotlyjs=False, full_html=False, div_id=element_id, default_height="440px"
        )
    )
