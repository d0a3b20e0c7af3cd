import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import napari_qpat as qpat
from napari_qpat.reporting import plots
from napari_qpat.reporting.figures import draw_image, draw_outlines
from napari_qpat.reporting.subjects import Subject
from napari_qpat.runtime import limits

LABELS = 2**31 - 1 - np.arange(1600).reshape(40, 40)
STACK = qpat.as_image(np.arange(1.0, 4801).reshape(1, 3, 40, 40), 0.5, "absorption")
STACK = STACK.assign_coords(wavelength=[700, 760, 850])


def test_an_outline_lies_on_its_tissues_edge_in_its_colour():
    image = qpat.as_image(np.zeros((20, 20)), 1).isel(x=slice(None, None, -1))
    labels = np.zeros((20, 20), int)
    labels[5:15, 2:8] = 2**31 - 1  # from x = 18 to 12 mm
    canvas = FigureCanvasAgg(Figure())
    axes = canvas.figure.subplots()
    draw_image(axes, image, "")
    draw_outlines(axes, image, labels, {2**31 - 1: qpat.Tissue(colour="#ff0000")})
    canvas.draw()
    rows, columns = np.nonzero((np.asarray(canvas.buffer_rgba())[::-1] == (255, 0, 0, 255)).all(-1))
    x, y = axes.transData.inverted().transform(np.c_[columns, rows]).T
    assert [x.min(), x.max(), y.min(), y.max()] == pytest.approx([12, 18, 5, 15], abs=0.15)
    assert not ((abs(x - 15) < 2.5) & (abs(y - 10) < 4.5)).any()


def test_thousands_of_curves_are_a_few_lines_that_do_not_join_them():
    subject = Subject("stack", STACK, STACK[0, 0].copy(data=LABELS).reset_coords(drop=True))
    lines = plots.spectrum_plot(subject).figure().axes[0].lines
    assert len(lines) <= 10
    values = np.concatenate([line.get_ydata() for line in lines]).reshape(1600, 4)
    assert (np.diff(values[:, :3]) == 1600).all()
    assert np.isnan(values[:, 3]).all()


@pytest.mark.parametrize("measure", [qpat.tissue_table, qpat.unmix_regions])
def test_a_table_that_cannot_fit_is_refused_at_once(measure, monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10**9)
    with pytest.raises(qpat.InputError, match="fewer labels or frames"):
        measure(STACK.isel(frame=[0] * 500), LABELS)
