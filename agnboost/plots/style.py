"""The look that all plots share. The colours are Okabe and Ito's, which colour-blind readers tell apart."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, INK, GREY = "#0072b2", "#d55e00", "#009e73", "#222222", "#8a8a8a"
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 9, "handlelength": 1.5}


class Plot(Figure):
    """A figure that a notebook shows although pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return png(self)


def new_figure(
    columns: int = 1, rows: int = 1, *, size: tuple[float, float] = (4.2, 3.5), **grid: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is that of one panel, in inches; `grid` goes to `subplots`."""
    figure = Plot(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **grid).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_parse_math(False)  # a user's "$" is a dollar sign
    return figure, panels


def say(axes: Axes, text: str) -> None:
    """Put a sentence in the place of a plot that has nothing to show."""
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=GREY, parse_math=False)
    axes.set(xticks=[], yticks=[])


def png(figure: Figure, dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()
