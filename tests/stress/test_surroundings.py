"""Memory, disks, names and terminals that are not as the developer's are."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from truths import ARC, around, blob_scan

import napari_qpat as qpat
from napari_qpat.acoustics.engines.choice import NumbaEngine
from napari_qpat.io.workspace import write_workspace
from napari_qpat.learning.networks.eapnet import EAPNet
from napari_qpat.runtime import device
from napari_qpat.simulation.leaf import PHOTO_SPACING_MM, leaf_sample

SHORTAGES = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB)"),
    MemoryError(),
]


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    path = tmp_path_factory.mktemp("sets") / "Größe 1.h5"
    qpat.simulate(path, kind="disc", images="ideal", count=3, pixels=32)
    return path


@pytest.mark.parametrize("error", SHORTAGES)
def test_a_device_out_of_memory_is_a_clear_error(error, demo, discs, monkeypatch, tmp_path):
    monkeypatch.setattr(EAPNet, "encode", raising(error))
    monkeypatch.setattr(NumbaEngine, "gather", raising(error))
    for job in (
        lambda: qpat.load_model("ring").predict(demo.image),
        lambda: qpat.das(demo.sample.scan, device="cpu"),
        lambda: qpat.das(demo.sample.scan, lazy=True, device="cpu").compute(),
        lambda: qpat.train(discs, tmp_path / "m.safetensors", steps=1),
    ):
        with pytest.raises(qpat.InputError, match="ran out of memory"):
            job()


def test_torchs_own_failure_to_allocate_is_recognised(demo, monkeypatch):
    monkeypatch.setattr(EAPNet, "encode", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(qpat.InputError, match="ran out of memory"):
        qpat.load_model("ring").predict(demo.image)


def test_another_fault_is_not_blamed_on_memory(demo, monkeypatch):
    monkeypatch.setattr(EAPNet, "encode", raising(RuntimeError("shapes do not match")))
    with pytest.raises(RuntimeError, match="shapes"):
        qpat.load_model("ring").predict(demo.image)


def writers(demo, discs):
    return {
        "a.nc": lambda path: qpat.write_images(demo.result, path),
        "a.ome.tif": lambda path: qpat.write_images(demo.result, path),
        "a.mat": lambda path: qpat.write_images(demo.result, path),
        "a.hdf5": lambda path: qpat.write_scan(demo.sample.scan, path),
        "a.json": lambda path: qpat.write_probe(demo.sample.scan.probe, path),
        "a.qpat": lambda path: write_workspace({"labels": demo.image.values}, path),
        "a.h5": lambda path: qpat.simulate(path, kind="disc", images="ideal", count=2, pixels=32),
        "a.safetensors": lambda path: qpat.train(discs, path, steps=0),
    }


def test_every_format_takes_accents_and_may_be_read_by_colleagues(demo, discs, tmp_path):
    (plain := tmp_path / "plain").touch()
    for name, write in writers(demo, discs).items():
        write(path := tmp_path / "Zoë's Mäuse 试验" / f"é {name}")
        assert path.stat().st_size
        assert path.stat().st_mode == plain.stat().st_mode


@pytest.mark.parametrize("room", [300, 3000, 9000])
def test_a_full_disk_keeps_the_old_file(room, demo, discs, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for name, write in writers(demo, discs).items():
        (path := tmp_path / name).write_text("old")
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(qpat.InputError, match="could not be written"):
                write(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_a_read_only_folder_is_refused_before_the_work(demo, discs, tmp_path, monkeypatch):
    # The superuser may write anywhere, so the system's refusal is played here.
    monkeypatch.setattr(os, "access", lambda *_: False)
    for name, write in writers(demo, discs).items():
        with qpat.watch(raising(AssertionError)), pytest.raises(qpat.InputError, match="read-only"):
            write(tmp_path / name)


def stoppable(demo, discs, folder):
    scan, leaf = blob_scan(ARC, [(1, 2)]), leaf_sample()
    stack = qpat.Scan(np.stack([scan.rf] * 3), ARC, 40, positions_mm=np.zeros(3))
    images = demo.image[::3, ::3].expand_dims(frame=2).assign_coords(position=("frame", [0, 0]))
    mua = demo.sample.truth[::8, ::8]
    ideal = mua * qpat.fluence(mua, 1.0 * (mua > 0), ["top"]).values
    qpat.write_scan(stack, folder / "scan.hdf5")
    veins = qpat.das(leaf.scan, leaf.grid, "envelope")
    recipe = {"version": 1, "steps": [{"grid": {"spacing_mm": 0.5}}, "das"]}
    return {
        "das": lambda out: qpat.write_images(
            qpat.das(stack, around(1, 2), lazy=True), out / "a.nc"
        ),
        "fista": lambda out: qpat.fista(scan, around(1, 2), 5),
        "focus": lambda out: qpat.focus(scan, around(1, 2)),
        "infer": lambda out: qpat.load_model("ring").predict(images, samples=1),
        "invert": lambda out: qpat.invert(ideal.drop_attrs(deep=False), 1.0 * (mua > 0), ["top"]),
        "register": lambda out: qpat.register(qpat.as_image(leaf.photo, PHOTO_SPACING_MM), veins),
        "simulate": lambda out: qpat.simulate(out / "a.h5", kind="veins", count=2, pixels=32),
        "train": lambda out: qpat.train(discs, out / "a.safetensors", steps=2, batch_size=1),
        "run": lambda out: qpat.run_recipe(recipe, folder / "scan.hdf5", out / ".study"),
    }


def test_work_stops_at_every_stage_and_leaves_no_half_result(demo, discs, tmp_path):
    for name, job in stoppable(demo, discs, tmp_path).items():
        reports = []
        with qpat.watch(reports.append):
            job(tmp_path / name)
        assert reports, name
        for number, task in enumerate(dict.fromkeys(one.task for one in reports)):

            def listen(progress, task=task):
                if progress.task == task:
                    raise qpat.Stopped

            with pytest.raises(qpat.Stopped), qpat.watch(listen):
                job(out := tmp_path / f"{name} {number}")
            assert {file.suffix for file in out.glob("[!.]*")} <= {".checkpoint"}, (name, task)


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, check=False
    )
    assert not done.returncode, done.stderr.decode()
    return done.stdout.decode()


def test_a_narrow_terminal_encoding_does_not_break_the_help():
    code = "from napari_qpat.cli.main import main; main(['infer', '--help'])"
    assert "µs′" in python("-c", code, PYTHONIOENCODING="cp1252")


def test_kernels_compile_where_nothing_may_be_cached():
    code = (
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = [];"
        "from truths import *;"
        "print(*centroid(qpat.das(blob_scan(ARC, [(1, 2)]), around(1, 2))).round(2))"
    )
    assert python("-c", code, PYTHONPATH=str(Path(__file__).parents[1])) == f"1.0 2.0{os.linesep}"


@pytest.mark.parametrize(
    ("card", "cuda", "hinted"), [("smi", None, True), ("smi", "13.0", False), (None, None, False)]
)
def test_an_idle_nvidia_card_is_pointed_out(card, cuda, hinted, monkeypatch, tmp_path):
    (tmp_path / "version.py").write_text(f"cuda = {cuda!r}")
    monkeypatch.setattr(torch.__spec__, "origin", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(device.shutil, "which", lambda _: card)
    assert ("without CUDA" in device.idle_card()) == hinted
