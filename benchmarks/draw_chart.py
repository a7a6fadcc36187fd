# /// script
# requires-python = ">=3.11"
# dependencies = ["matplotlib==3.11.2"]
# ///
"""Draws the README's table of speed-ups as docs/speed.svg. Run it with `uv run`."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

ROOT = Path(__file__).resolve().parents[1]
HEADER = "| Hardware | Work | Peer | Speed-up | Lowest |"
TIMES = "\N{MULTIPLICATION SIGN}"
# The background is the page's, so each of these has to show on both white and black.
INK, BAR, MARK = "#777d86", "#9cc4ee", "#d4560a"


@dataclass(frozen=True)
class Row:
    label: str
    ratio: float
    lowest: float | None
    figures: str


def read_table(page: Path) -> dict[str, list[Row]]:
    """The rows for each hardware."""
    _, found, rest = page.read_text(encoding="utf-8").partition(HEADER)
    if not found:
        raise SystemExit(f"{page} has no table that starts with {HEADER}")
    table: dict[str, list[Row]] = {}
    for line in rest.partition("\n\n")[0].splitlines()[2:]:
        try:
            hardware, work, peer, ratio, lowest = (cell.strip() for cell in line.split("|")[1:-1])
            row = Row(
                f"{work}, against {peer}",
                float(ratio.removesuffix(TIMES)),
                float(lowest.removesuffix(TIMES)) if lowest else None,
                f"{ratio} (lowest {lowest})" if lowest else ratio,
            )
        except ValueError as error:
            raise SystemExit(f"{page}: {line}: {error}") from error
        table.setdefault(hardware, []).append(row)
    return table


def draw_panel(axes: Axes, hardware: str, rows: list[Row]) -> None:
    places = range(len(rows))
    axes.barh(places, [row.ratio for row in rows], 0.62, color=BAR, label="speed-up")
    ranged = {place: row.lowest for place, row in enumerate(rows) if row.lowest is not None}
    axes.plot(list(ranged.values()), list(ranged), "D", color=MARK, zorder=3, label="lowest shape")
    axes.axvline(1, color=INK, linestyle="--", linewidth=1.2, label="the peer's speed")
    for place, row in enumerate(rows):
        axes.text(max(row.ratio, 1) + 0.08, place, row.figures, va="center")
    axes.set_title(hardware, loc="left", fontsize=10, fontweight="bold", pad=3)
    axes.set_yticks(places, [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_frame_on(False)
    axes.tick_params(length=0, labelcolor=INK)
    axes.xaxis.set_major_formatter(f"{{x:g}}{TIMES}")


def draw(table: dict[str, list[Row]]) -> Figure:
    heights = [len(rows) for rows in table.values()]
    # The margin leaves room for a reader's wider font.
    layout = ConstrainedLayoutEngine(w_pad=0.2)
    figure = Figure((9, 0.24 * sum(heights) + 0.3 * len(table) + 0.5), layout=layout)
    panels = figure.subplots(len(table), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (hardware, rows) in zip(panels, table.items(), strict=True):
        draw_panel(axes, hardware, rows)
    panels[0].set_xlim(0, 1 + max(row.ratio for rows in table.values() for row in rows))
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower right", ncols=3, frameon=False, reverse=True)
    return figure


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with rc_context(
        {
            "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
            "svg.fonttype": "none",  # text stays text, which keeps the file small
            "svg.hashsalt": "dlops",  # the same figures give the same file
            "text.color": INK,
        }
    ):
        draw(read_table(ROOT / "README.md")).savefig(
            ROOT / "docs/speed.svg", transparent=True, metadata={"Creator": None, "Date": None}
        )


if __name__ == "__main__":
    main()
