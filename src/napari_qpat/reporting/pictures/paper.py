"""Saving a figure as journals ask for it."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ..figures import save_figure

SUFFIXES = (".pdf", ".svg", ".png")


def save_for_paper(figure: Figure, path: str | Path, dpi: int = 300) -> None:
    """Write a figure at exactly its size, with text that can be searched and edited."""
    with rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "savefig.bbox": "standard"}):
        save_figure(figure, path, dpi)
