"""Jobs on this computer. tests/pipeline/test_cluster.py has what a cluster must do as well."""

import os
import subprocess
import sys
import threading
import time
import warnings
from functools import partial

import pytest

import napari_qpat as qpat
from napari_qpat.errors import collecting_warnings, warn
from napari_qpat.runtime import threads
from napari_qpat.runtime.cluster import outcomes
from napari_qpat.runtime.jobs import Job
from napari_qpat.runtime.local_workers import LocalWorkers
from napari_qpat.runtime.progress import track

FRESH_PROCESS = """
import sys
import numpy as np
from threadpoolctl import threadpool_info
import napari_qpat as qpat
from napari_qpat.runtime.cluster import each_result
from napari_qpat.runtime.device import choose_device

def most_threads():
    return max(pool["num_threads"] for pool in threadpool_info())

def reconstruct(_):
    import scipy.linalg
    qpat.das(qpat.Scan(np.zeros((8, 400)), qpat.Probe.arc(8, 10), 40))
    return most_threads()

def load_torch(_):
    import torch
    choose_device("cpu")
    return max(torch.get_num_threads(), most_threads())

for _ in range(10):  # whichever thread ends last, the limit is lifted
    assert {count for _, count in each_result(reconstruct, 4, "")} == {1}
    assert most_threads() == 2
assert "torch" not in sys.modules
assert {count for _, count in each_result(load_torch, 4, "")} == {1}
import torch
assert torch.get_num_threads() == 2
assert {pool["num_threads"] for pool in threadpool_info()} == {2}
"""


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "_all_cores", lambda: 2)


@pytest.mark.skipif(os.cpu_count() < 2, reason="BLAS has one thread anyway")
def test_libraries_that_a_job_imports_are_limited_and_small_jobs_need_no_torch():
    two = dict.fromkeys(("QPAT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "2")
    environment = os.environ | two | {"MKL_NUM_THREADS": "2", "QPAT_DEVICE": "auto"}
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], env=environment, check=True)


def test_a_job_that_waits_for_another_holds_no_thread(two_cores):
    both_running = threading.Barrier(2, timeout=30)
    jobs = [Job(both_running.wait), Job(int, [0]), Job(int, [1]), Job(both_running.wait)]
    ended = dict(outcomes(LocalWorkers(), jobs, ""))
    assert {ended[0], ended[3]} == {0, 1}


def test_a_scan_is_joined_before_later_scans_are_begun(two_cores):
    begun = []
    jobs = [Job(partial(begun.append, n), [0] if n == 1 else []) for n in range(20)]
    list(outcomes(LocalWorkers(), jobs, "", in_turn=True))
    assert begun.index(1) <= 3


def test_jobs_in_turn_have_all_the_cores(two_cores):
    jobs = [Job(threads.cores)] * 3
    assert dict(outcomes(LocalWorkers(), jobs, "", in_turn=True)) == {0: 2, 1: 2, 2: 2}
    assert dict(outcomes(LocalWorkers(), jobs, "")) == {0: 1, 1: 1, 2: 1}


def test_stopping_ends_the_running_jobs_and_begins_no_more(two_cores):
    begun, finished = [], []

    def long_job():
        begun.append(True)
        for _ in track("", range(3000)):
            time.sleep(0.01)
        finished.append(True)

    def stop_once_both_run(_):
        if len(begun) == 2:
            raise qpat.Stopped

    with pytest.raises(qpat.Stopped), qpat.watch(stop_once_both_run):
        list(outcomes(LocalWorkers(), [Job(long_job)] * 9, ""))
    assert (len(begun), finished) == (2, [])


def test_progress_counts_the_weights():
    reports = []
    with qpat.watch(reports.append):
        list(outcomes(LocalWorkers(), [Job(int, weight=3), Job(int, [0], weight=4)], ""))
    assert sorted({(report.done, report.total) for report in reports}) == [(0, 7), (3, 7), (7, 7)]


def test_warnings_are_collected_only_within_the_block_and_its_thread():
    with warnings.catch_warnings(record=True, action="always") as shown:
        with collecting_warnings() as collected:
            warn("inside")
            other = threading.Thread(target=warn, args=["another thread"])
            other.start()
            other.join()
        warn("after")
    assert collected == ["inside"]
    assert [str(one.message) for one in shown] == ["another thread", "after"]


@pytest.mark.parametrize("value", ["all", "0", "-2"])
def test_an_impossible_number_of_threads_is_refused(value, monkeypatch):
    monkeypatch.setenv("QPAT_THREADS", value)
    with pytest.raises(qpat.InputError, match="QPAT_THREADS"):
        threads._all_cores.__wrapped__()
