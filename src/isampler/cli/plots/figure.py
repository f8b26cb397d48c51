"""What all plots share: the output file, the figure, and user text that is never parsed as mathtext."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import LogLocator, NullFormatter

from isampler.cli.output.files import convert_write_errors
from isampler.errors import InputError

BLUE, ORANGE, GRAY = "#1f5fa8", "#d9730d", "#8a8f98"
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_LEGEND_ENTRY_COUNT = 12
MAX_AXIS_VALUE = 1e100  # Matplotlib's margins and ticks overflow near the limits of float64
ANONYMOUS_NAMES = ("", "stdin")


def check_plot_path(path: Path) -> None:
    """Raise `InputError` if the suffix of `path` is unsupported or Matplotlib is not installed."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("the file name of --plot must end in .png, .svg or .pdf", str(path))
    if find_spec("matplotlib") is None:
        raise InputError("--plot requires Matplotlib: pip install matplotlib")


@contextmanager
def create_axes(
    path: Path,
    graph_name: str,
    title: str,
    size: tuple[float, float] = (7.5, 4.5),
    row_count: int = 1,
    column_count: int = 1,
) -> Iterator[list[Any]]:
    """Yield axes that share the x axis, column by column, and save the figure to `path` on exit."""
    figure = Figure(figsize=size, layout="constrained")
    panels = list(figure.subplots(row_count, column_count, sharex=True, squeeze=False).T.flat)
    heading = "" if graph_name in ANONYMOUS_NAMES else f"{shorten_label(graph_name)}\n"
    set_title = panels[0].set_title if column_count == 1 else figure.suptitle
    set_title(heading + title, **LITERAL_TEXT)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    yield panels
    with warnings.catch_warnings(), convert_write_errors(path):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a box replaces the glyph
        figure.savefig(path, dpi=150)


def shorten_label(label: object, max_length: int = 40) -> str:
    """Return the end of `label`, without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else "?" for character in str(label))
    return text if len(text) <= max_length else "…" + text[1 - max_length :]


def format_series_name(graph_name: str) -> str:
    """Return a graph's legend entry. A graph from standard input is identified by its index."""
    name = re.sub(r"^stdin\W+(\d+)\W*$", r"graph \1", graph_name)
    return "unnamed graph" if name in ANONYMOUS_NAMES else shorten_label(name)


def add_legend(axes: Any, entries: Sequence[tuple[Any, str]], **style: Any) -> None:
    """Add the first (handle, label) entries. Labels are set last, since Matplotlib skips a leading _."""
    if handles := [handle for handle, _ in entries[:MAX_LEGEND_ENTRY_COUNT]]:
        legend = axes.legend(handles, ["-"] * len(handles), fontsize="small", edgecolor="none", **style)
        for text, (_, label) in zip(legend.get_texts(), entries, strict=False):
            text.set(text=label, **LITERAL_TEXT)


def set_decimal_log_ticks(axis: Any) -> None:
    """Label a logarithmic axis in decimal, with ticks at 1, 2 and 5 if it spans under three decades."""
    lower, upper = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if upper < 1000 * lower else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
