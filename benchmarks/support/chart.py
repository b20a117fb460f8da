"""The chart of docs/benchmarks.md."""

from collections.abc import Mapping
from pathlib import Path

_OURS, _OTHERS = "#1f6feb", "#9aa4b2"


def draw(rows: Mapping[str, Mapping[str, float]], ours: str, file: Path) -> None:
    """Recall at 5: a panel for each family, and a bar for each method."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns = [name for name in rows[ours] if name.endswith("@5")]
    methods = sorted(rows, key=lambda method: rows[method][columns[0]])
    figure = Figure(figsize=(2.4 + 1.7 * len(columns), 1.1 + 0.3 * len(methods)), layout="constrained")
    figure.suptitle("Share of the evidence among the first five hits")
    for panel, column in zip(figure.subplots(1, len(columns), sharey=True, squeeze=False)[0], columns, strict=True):
        colours = [_OURS if method == ours else _OTHERS for method in methods]
        panel.bar_label(panel.barh(methods, [rows[method][column] for method in methods], color=colours), fmt=" %.2f")
        panel.set(title=column.removesuffix(" @5").replace("locomo", "LoCoMo"), xlim=(0, 1.15), xticks=[])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "recall"}):
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)
