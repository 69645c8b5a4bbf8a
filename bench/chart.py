"""The ratios over the fastest peer, as a bar chart."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bench.measure import Measurement
from bench.report import TITLES

COLOURS = {"forward": "#9ecae1", "training": "#08519c"}
ROW_INCHES = 0.24


def draw_group(axes: Any, measurements: list[Measurement]) -> None:
    """Bars start from 1, on a scale where a loss by half is as long as a gain by two."""
    ratios = {(m.workload.name, m.mode): ratio for m in measurements if (ratio := m.ratio())}
    best_first = sorted(ratios, key=lambda key: (key[1] != "training", -ratios[key]))
    names = list(dict.fromkeys(name for name, _ in best_first))
    for shift, (mode, colour) in zip((-0.2, 0.2), COLOURS.items()):
        rows = [row for row, name in enumerate(names) if (name, mode) in ratios]
        ends = [ratios[names[row], mode] for row in rows]
        places, lengths = [row + shift for row in rows], [end - 1 for end in ends]
        bars = axes.barh(places, lengths, height=0.4, left=1, color=colour, label=mode)
        axes.bar_label(bars, [f"{end:.2f}" for end in ends], fontsize=6, padding=2)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)


def draw(measurements: list[Measurement], path: Path) -> None:
    groups: dict[str, list[Measurement]] = {}
    for m in measurements:
        if m.ratio():
            groups.setdefault(m.workload.group, []).append(m)
    if not groups:
        raise SystemExit("a chart needs a workload that a peer ran too")
    rows = [len({m.workload.name for m in members}) for members in groups.values()]
    figure = Figure(figsize=(8, 1 + len(rows) / 2 + ROW_INCHES * sum(rows)), layout="constrained")
    panels = figure.subplots(len(rows), sharex=True, squeeze=False, height_ratios=rows)[:, 0]
    for axes, (group, members) in zip(panels, groups.items()):
        draw_group(axes, members)
        axes.set_title(TITLES[group], fontsize=10, loc="left")
        axes.tick_params(labelbottom=True)
    panels[-1].set_xscale("log", base=2)
    panels[-1].xaxis.set_major_formatter("{x:g}x")
    panels[-1].set_xlabel("Speed over the fastest peer")
    panels[0].legend(loc="lower right", frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "opwright"}):
        figure.savefig(path, metadata={"Date": None})
