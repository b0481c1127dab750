"""Draw the README's chart from saved runs: fastsvm's lead over each peer on the kernel table."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from results import FULL_SCALE, load
from suites.kernel import TABLE
from tables import lead, measured, ratio, seconds
from workload import LIBRARIES, OURS

# Blue and orange from Okabe and Ito's colour-blind-safe palette.
COLOURS = {"sklearnex": "#0072B2", "sklearn": "#E69F00"}
BAR_HEIGHT = 0.38


def draw(run: dict) -> Figure:
    rows = [(w.name, row) for w, row in measured(TABLE, run["results"].get("kernel", {}))]
    rows = [(name, row) for name, row in rows if lead(row) is not None]
    if not rows:
        raise SystemExit("No row of the kernel suite has times for both fastsvm and a peer.")
    figure = Figure(figsize=(7.5, 1.5 + 0.36 * len(rows)), layout="constrained")
    axes, values = figure.subplots(), [1.0]
    for shift, (peer, colour) in zip((-0.5, 0.5), COLOURS.items(), strict=True):
        ratios = {at: ratio(row[OURS], [row.get(peer)]) for at, (_, row) in enumerate(rows)}
        ratios = {at + shift * BAR_HEIGHT: result for at, result in ratios.items() if result}
        if ratios:
            values += [result.value for result in ratios.values()]
            widths = [result.value - 1 for result in ratios.values()]
            bars = axes.barh(list(ratios), widths, BAR_HEIGHT, 1, color=colour)
            bars.set_label(f"against {LIBRARIES[peer]}")
            axes.bar_label(bars, list(map(str, ratios.values())), padding=3, fontsize=8)

    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(1 if min(values) == 1 else min(values) / 1.5, max(values) * 1.6)
    axes.set_yticks(range(len(rows)), [f"{name} ({seconds(row[OURS])} s)" for name, row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    machine = run["machine"]
    cut = any(record.get("capped") == "fit" for _, row in rows for record in row.values())
    axes.set_xlabel(
        f"The peer's fit time over fastsvm's{'; > marks a peer that was cut off' if cut else ''}\n"
        f"{machine['processor']}, {machine['cores']} cores; fastsvm's time is in brackets"
    )
    scale = "" if run["scale"] == FULL_SCALE else f" ({run['scale']})"
    figure.suptitle(f"How many times sooner fastsvm fits{scale}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", metavar="JSON")
    parser.add_argument("--output", type=Path, required=True, help="a .png or .svg file")
    options = parser.parse_args()
    draw(load(options.runs)).savefig(options.output, dpi=130)
