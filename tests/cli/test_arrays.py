"""3-D arrays through the commands and recipes, on spheres whose signals are known exactly."""

from pathlib import Path

import numpy as np
import pytest
from spheres import brightest_mm, sphere_signals, spheres_scan

import napari_qpat as qpat

SPHERE = (1.1, -0.9, 9.1)
FIELD = ("--x-mm", -2, 2, "--y-mm", -2, 2, "--spacing-mm", 0.2)
RATE = ("--sampling-rate-mhz", 20)


def found(path):
    return brightest_mm(qpat.read_images(path).pressure)


def replayed(path, scan):
    recipe = qpat.recipe_of(qpat.read_images(path))
    assert not qpat.run_recipe(recipe, scan, "again").failed
    return qpat.read_images(Path("again") / f"{Path(scan).stem}.nc").pressure


def test_a_matrix_is_asked_about_until_its_side_or_its_field_is_given(run):
    positions = qpat.Probe.matrix(10, 10, 1.5).positions_mm
    np.savetxt("grid.csv", positions, delimiter=",", header="x_mm,y_mm,z_mm")
    np.save("rf.npy", sphere_signals(positions, [SPHERE], 300))
    scan = ("rf.npy", "--probe", "grid.csv", *RATE)
    assert "--sample-side" in run("probe", "grid.csv", "--out", "p.json")
    assert "--sample-side" in run("info", *scan)
    assert "Give --sample-side" in run("reconstruct", *scan, "--out", "a.nc", status=2)
    run("reconstruct", *scan, *FIELD, "--z-mm", -11, -7, "--out", "below.nc")
    assert found("below.nc") == pytest.approx([1.1, -0.9, -9.1], abs=0.21)
    assert "Default volume" in run("info", *scan, "--sample-side", "+z")
    run(
        "reconstruct",
        *scan,
        *FIELD,
        "--sample-side",
        "+z",
        "--save-answers",
        "rig.json",
        "--out",
        "a.nc",
    )
    assert found("a.nc") == pytest.approx(SPHERE, abs=0.21)
    run("reconstruct", "rf.npy", "--answers", "rig.json", *FIELD, "--out", "b.nc")
    np.testing.assert_array_equal(replayed("b.nc", "rf.npy"), qpat.read_images("a.nc").pressure)


def test_a_raster_and_its_recipe(run):
    positions = qpat.Probe.matrix(24, 16, (0.3, 0.4)).positions_mm
    np.save("rf.npy", sphere_signals(positions, [SPHERE], 200).reshape(16, 24, -1))
    steps = ("--raster-step-mm", "0.3,0.4", "--method", "fourier", "--z-mm", 7, 11)
    run("reconstruct", "rf.npy", *RATE, *FIELD, *steps, "--out", "a.nc")
    assert found("a.nc") == pytest.approx(SPHERE, abs=0.21)
    np.testing.assert_array_equal(replayed("a.nc", "rf.npy"), qpat.read_images("a.nc").pressure)


def test_a_line_that_turns_about_its_depth_and_its_recipe(run):
    angles, x_mm = np.arange(0, 180, 15), np.linspace(-6, 6, 16)
    places = np.outer(np.exp(-1j * np.deg2rad(angles)), x_mm).ravel()  # about y, z goes to x
    positions = np.c_[places.real, np.zeros(len(places)), places.imag]
    np.save("rf.npy", sphere_signals(positions, [(1.1, 9.1, -0.9)], 300).reshape(12, 16, -1))
    np.savetxt("poses.csv", angles, header="ry_deg", comments="")
    run("probe", "line", "--elements", 16, "--pitch-mm", 0.8, "--out", "line.json")
    scan = ("rf.npy", "--probe", "line.json", "--poses", "poses.csv", *RATE)
    assert "Give --poses-as" in run("reconstruct", *scan, "--out", "a.nc", status=2)
    field = ("--x-mm", -2, 2, "--y-mm", 7, 11, "--z-mm", -2, 2, "--spacing-mm", 0.2)
    run("reconstruct", *scan, "--poses-as", "array", *field, "--out", "a.nc")
    assert found("a.nc") == pytest.approx([1.1, 9.1, -0.9], abs=0.21)
    np.testing.assert_array_equal(replayed("a.nc", "rf.npy"), qpat.read_images("a.nc").pressure)
    np.savetxt("poses.csv", angles + 1, header="ry_deg", comments="")
    assert "changed or gone" in run("recipe", "a.nc", status=2)


def test_a_rings_slices_are_written_as_a_volume(run):
    ring = qpat.Probe.arc(32, 15)
    np.save(
        "rf.npy", [sphere_signals(ring.positions_mm, [(x, 0.1, 0)], 300) for x in (-1.1, 0.1, 1.1)]
    )
    qpat.write_probe(ring, "ring.json")
    scan = ("rf.npy", "--probe", "ring.json", *RATE, *FIELD, "--stack-slices")
    assert "--poses" in run("reconstruct", *scan, "--out", "a.nc", status=2)
    Path("poses.csv").write_text("z_mm\n7\n5\n4\n")
    run("reconstruct", *scan, "--poses", "poses.csv", "--out", "a.nc")
    volume = qpat.read_images("a.nc").pressure
    assert volume.z.values.tolist() == [4, 5, 7]
    assert volume.max("y").idxmax("x").values == pytest.approx([1.1, 0.1, -1.1])
    Path("aside.csv").write_text("x_mm\n7\n5\n4\n")
    aside = ("--poses", "aside.csv", "--poses-as", "frames", "--method", "not one")
    assert "not the slices" in run("reconstruct", *scan, *aside, "--out", "b.nc", status=2)
    assert "one plane" in run("reconstruct", *scan[:-1], "--z-mm", 0, 1, "--out", "b.nc", status=2)


def test_a_bowl_is_made_and_focused(run):
    assert "bowl of radius 20" in run(
        "probe", "bowl", "--elements", 96, "--radius-mm", 20, "--out", "p.json"
    )
    scan = spheres_scan(qpat.read_probe("p.json"), [(0.5, 0, -1), (-1, 1, 0.5)])
    qpat.write_scan(scan.at_speed(1540), "a.hdf5")
    printed = run("focus", "a.hdf5", *FIELD, "--z-mm", -2, 2)
    assert float(printed.split()[3]) == pytest.approx(1500, abs=6)


def test_a_matrix_is_described_by_its_numbers(run):
    shape = ("--columns", 4, "--rows", 3, "--pitch-mm", 1, "--row-pitch-mm", 2)
    run("probe", "matrix", *shape, "--sample-side", "-z", "--out", "p.json")
    assert qpat.read_probe("p.json") == qpat.Probe.matrix(4, 3, (1, 2), facing=(0, 0, -1))


def test_a_large_raster_takes_the_fourier_method_unless_another_is_named(run):
    positions = qpat.Probe.matrix(66, 64, 0.15).positions_mm
    np.save("rf.npy", sphere_signals(positions, [SPHERE], 170).reshape(64, 66, -1))
    scan = ("rf.npy", "--raster-step-mm", 0.15, *RATE, *FIELD, "--z-mm", 8, 10)
    for named, method in (((), "fourier"), (("--method", "das"), "das")):
        run("reconstruct", *scan, *named, "--out", "a.nc")
        assert qpat.read_images("a.nc").pressure.method == method
        assert found("a.nc") == pytest.approx(SPHERE, abs=0.11)
