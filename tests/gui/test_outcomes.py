"""What a job's thread passes on to the window."""

from types import SimpleNamespace

import pytest

from napari_qpat.gui import outcomes
from napari_qpat.runtime.progress import Progress, report_progress


@pytest.mark.parametrize(
    ("steps", "stopped_at", "previewed"), [(5, None, []), (16, None, [7, 14]), (16, 9, [7, 9])]
)
def test_only_a_slow_or_stopped_job_is_previewed(monkeypatch, steps, stopped_at, previewed):
    done, shown = [], []
    clock = SimpleNamespace(monotonic=lambda: 100 + 0.25 * len(done))
    monkeypatch.setattr(outcomes, "time", clock)

    def work():
        for step in range(1, steps + 1):
            done.append(step)
            report_progress(Progress("FISTA", step, steps, preview=lambda: "an image"))

    outcomes.attempt(work, lambda: len(done) == stopped_at, shown.append)
    assert [one.done for one in shown] == list(range(1, (stopped_at or steps) + 1))
    assert [one.done for one in shown if one.preview] == previewed
