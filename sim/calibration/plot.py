"""The plot of predicted against measured latency."""

from pathlib import Path

from hal import BadInput
from hal.io.files import StrPath, replacing

_SUFFIXES = (".png", ".svg", ".pdf")
_BAND = 0.1
_MARGIN = 1.25
_MAX_FOR_LARGE_MARKERS = 200


def check_plot_path(path: StrPath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise BadInput(f"a plot's name ends in one of {', '.join(_SUFFIXES)}", where=path)


def plot_fit(
    path: StrPath, rows: list[tuple[float, float, float]], error: float, flops_only_error: float
) -> None:
    """Each row has milliseconds: measured, predicted and by FLOPs only. Errors are percentages."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    check_plot_path(path)
    measured, predicted, flops_only = zip(*rows, strict=True)
    ends = (min(*measured, *predicted) / _MARGIN, max(*measured, *predicted) * _MARGIN)
    size = 28 if len(rows) <= _MAX_FOR_LARGE_MARKERS else 5

    figure = Figure(figsize=(5.5, 5.5), dpi=120, layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlim=ends, ylim=ends, aspect="equal")
    low, high = ([end * (1 + side * _BAND) for end in ends] for side in (-1, 1))
    axes.fill_between(ends, low, high, color="0.92", label=f"within {_BAND:.0%} of measured")
    axes.plot(ends, ends, color="0.5", linewidth=0.8)
    label = f"FLOPs only: mean error {flops_only_error:.1f}%"
    axes.scatter(measured, flops_only, size, "#e69f00", marker="x", linewidths=0.9, label=label)
    label = f"cost model: mean error {error:.1f}%"
    axes.scatter(measured, predicted, size, "#0072b2", linewidths=0, zorder=3, label=label)

    axes.set(
        xlabel="measured (ms, logarithmic)",
        ylabel="predicted when left out of the fit (ms, logarithmic)",
    )
    axes.legend(loc="upper left")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ends[1] / ends[0] < 300 else (1,)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    with replacing(path) as scratch:
        figure.savefig(scratch)
