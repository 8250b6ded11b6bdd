"""Figures 2 and 3 of the paper, drawn from our results."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hccp_engine.evaluation.reproduction.experiments import CURVE, EPSILONS, MEASURES, METHODS, Results

_COLOURS = ("#0072b2", "#d55e00", "#009e73")


def draw(results: Results, folder: Path) -> list[Path]:
    """Write both figures as PNG files, and return their paths."""
    paths = []
    for number, plot in ((2, _errors), (3, _single_sets)):
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        axes = figure.add_subplot()
        plot(axes, results)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.legend(frameon=False)
        paths.append(folder / f"paper-figure-{number}.png")
        figure.savefig(paths[-1], dpi=100)
    return paths


def _errors(axes: Axes, results: Results) -> None:
    tested = len(results.errors)
    for column in reversed(range(len(EPSILONS))):
        epsilon = EPSILONS[column]
        axes.plot(
            np.arange(1, tested + 1), results.errors[:, column], _COLOURS[column], label=f"ε = {epsilon:.2f}"
        )
    promised = axes.plot([0, tested], np.outer([0, tested], EPSILONS), "k:", linewidth=1)
    promised[0].set_label("ε × samples")
    axes.set(title="Figure 2: errors of HCCP-KNN online", xlabel="Samples predicted", ylabel="Errors so far")
    axes.margins(x=0)
    axes.set_ylim(bottom=0)


def _single_sets(axes: Axes, results: Results) -> None:
    for method, curve, colour in zip(METHODS, results.curves, _COLOURS, strict=True):
        axes.plot(1 - CURVE, curve[:, MEASURES.index("single_rate")], colour, label=method)
    axes.plot([0.5, 1], [0.5, 1], "k:", linewidth=1, label="diagonal")
    axes.set(
        title="Figure 3: sets that hold exactly one class",
        xlabel="Confidence, 1 − ε",
        ylabel="Share of samples",
        xlim=(0.5, 1),
        ylim=(0, 1),
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
