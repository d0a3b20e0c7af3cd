"""Files laid out as other programs' sources write them."""

import base64
import json

import foreign
import h5py
import numpy as np
import pytest
from foreign import RF, SOURCE, write_hdf5, write_mat
from scipy.signal import convolve
from truths import LINE, around, blob_signals, centroid

import napari_qpat as qpat
from napari_qpat.settings.answers import Unanswered


@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_patatos_unmixed_maps_lie_on_its_off_centre_field(step, tmp_path):
    y, x = np.meshgrid(np.linspace(-5, 15, 101), np.linspace(0, 20, 100), indexing="ij")
    spot = np.exp(-((x - 8) ** 2 + (y - 5) ** 2) / 2)
    unmixed = convolve(spot, np.ones((step, step)), "same")[::step, ::step]
    items = {"recons/BP/0": spot[None, None, None], "thb/BP/0": unmixed[None, None, None]}
    with h5py.File(write_hdf5(tmp_path / "a.h5", items | {"wavelengths": [700]}), "r+") as file:
        for name in items:
            for axis, count, field_m in (("X", 100, (0, 0.02)), ("Y", 101, (-0.005, 0.015))):
                file[name].attrs[f"RECONSTRUCTION_N{axis}"] = count
                file[name].attrs[f"RECONSTRUCTION_FIELD_OF_VIEW_{axis}"] = field_m
    images = qpat.read_images(tmp_path / "a.h5")
    for name in ("recons BP 0", "thb BP 0"):
        assert centroid(images[name].squeeze()) == pytest.approx([8, 5], abs=0.04)


@pytest.mark.parametrize("name", ["patato_n400.hdf5", "patato_offcentre.hdf5"])
def test_patatos_own_images_peak_at_their_source(name, shared_data):
    images = qpat.read_images(shared_data / "other-programs" / name)
    assert len(images) == 5
    for image in images.values():
        plane = image[(0,) * (image.ndim - 2)]
        assert centroid(plane == plane.max()) == pytest.approx([8, 5], abs=0.06)


def mask_run(mask, order):
    """A dot at (1, −2) mm, heard by the sensors of a mask of 0.2 mm steps."""
    points = np.argwhere(mask) if order == "rows" else np.argwhere(mask.T)[:, ::-1]
    y_mm, x_mm = 0.2 * (points - np.array(mask.shape) // 2).T
    rf = blob_signals(qpat.Probe(x_mm, y_mm), [(1, -2)], samples=400)
    return {"sensor_data": rf, "sensor_mask": mask, "dx": 2e-4, "dt": 25e-9}, x_mm


RING_MASK = abs(np.hypot(*np.mgrid[-32:32, -32:32]) - 30) < 0.5


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_kwaves_signals_tell_the_order_of_an_arc(order, tmp_path):
    run, x_mm = mask_run(RING_MASK & (np.arange(64) < 40)[:, None], order)
    np.savez(tmp_path / "a.npz", **run)
    for path in (tmp_path / "a.npz", write_mat(tmp_path / "a.mat", run)):
        assert qpat.read_scan(path).probe.x_mm == pytest.approx(x_mm)


def test_the_order_of_a_ring_is_that_of_its_writer_or_is_asked_for(tmp_path):
    run, x_mm = mask_run(RING_MASK, "rows")
    np.savez(tmp_path / "new.npz", **run)
    assert qpat.read_scan(tmp_path / "new.npz").probe.x_mm == pytest.approx(x_mm)
    run, x_mm = mask_run(RING_MASK, "columns")
    matlabs = write_mat(tmp_path / "matlab.mat", run, "7.3")
    assert qpat.read_scan(matlabs).probe.x_mm == pytest.approx(x_mm)
    np.savez(tmp_path / "old.npz", **run | {"sensor_data": run["sensor_data"].T})
    for path in (tmp_path / "old.npz", write_mat(tmp_path / "scipy.mat", run)):
        with pytest.raises(Unanswered, match="mask_order"):
            qpat.read_scan(path)
        assert qpat.read_scan(path, mask_order="columns").probe.x_mm == pytest.approx(x_mm)


@pytest.mark.parametrize("late", [{"sensor": {"record_start_index": 101}}, {"Nt": 500}])
def test_kwaves_late_start_is_kept(late, tmp_path):
    path = write_mat(tmp_path / "a.mat", {"sensor_data": RF[:, 100:], "dt": 25e-9} | late)
    image = qpat.das(qpat.read_scan(path, LINE), around(*SOURCE))
    assert centroid(image) == pytest.approx(SOURCE, abs=0.02)


@pytest.mark.parametrize("name", ["kw_python.npz", "kw_late.mat"])
def test_kwaves_own_dot_lies_where_it_was(name, shared_data):
    image = qpat.das(
        qpat.read_scan(shared_data / "other-programs" / name), qpat.Grid.square(10, 50)
    )
    peak = image[image.argmax(("y", "x"))]
    assert (peak.x, peak.y) == pytest.approx((3, -2), abs=0.11)


def test_mcx_is_read_as_it_writes(tmp_path):
    volume = np.arange(1, 61, dtype="<f4").reshape(3, 4, 5)
    stored = json.loads(foreign.jnifti(tmp_path / "a.jnii", volume).read_text(), strict=False)
    stored["NIFTIHeader"]["VoxelSize"] = [0.5] * 3
    stored["NIFTIData"] = {
        "_ArrayType_": "single",
        "_ArraySize_": volume.shape,
        "_ArrayData_": base64.b64encode(volume.tobytes()).decode(),
    }
    (tmp_path / "a.jnii").write_text(json.dumps(stored))
    rate = qpat.read_images(tmp_path / "a.jnii").a
    assert (rate.values.tolist(), rate.units) == (volume.T.tolist(), "1/(mm² s)")

    (tmp_path / "b.mc2").write_bytes(volume.tobytes("F"))
    setup = {"Session": {"OutputType": "flux"}, "Forward": {"T0": 0, "T1": 5e-9, "Dt": 5e-9}}
    (tmp_path / "b.json").write_text(json.dumps(setup | {"Domain": {"Dim": volume.shape}}))
    fluence = qpat.read_images(tmp_path / "b.mc2").b
    assert (fluence.max(), fluence.x.values.tolist()) == (60, [0.5, 1.5, 2.5])


@pytest.mark.parametrize(
    ("name", "largest"), [("v2023.jnii", 60), ("head_base64.jnii", 3e-7), ("flux.mc2", 60)]
)
def test_mcxs_volumes_open(name, largest, shared_data):
    (image,) = qpat.read_images(shared_data / "other-programs" / name).values()
    assert (image.shape, float(image.max())) == ((5, 4, 3), pytest.approx(largest))


def test_oadat_has_its_speed_its_delay_and_its_sign(tmp_path):
    rf = blob_signals(LINE, [SOURCE], 40, 500, 1510, 64 / 40)
    scan = qpat.read_scan(write_hdf5(tmp_path / "a.h5", {"sc_raw": -rf.T[None]}), LINE)
    assert (scan.speed_of_sound, scan.start_us, scan.polarity) == (1510, 1.6, -1)
    simulated = write_hdf5(tmp_path / "b.h5", {"vc_raw": rf.T[None]})
    assert qpat.read_scan(simulated, LINE).polarity is None


@pytest.mark.parametrize(
    ("release", "first_voxel"),
    [
        ({"simpa_version": "1.0.0"}, 11),
        ({"settings/Settings/simpa_version": "0.8.10"}, 12),
        ({"simulation_pipeline/list/0": "0.9 states no version"}, 12),
    ],
)
def test_simpas_crop_starts_where_its_release_starts_it(release, first_voxel, tmp_path):
    mua = np.zeros((40, 30))
    mua[20, 10] = 1  # 0.25 mm beside the device and 3.25 mm below it
    device = {"field_of_view_extent_mm": [-4.1, 3.9, 0, 0, -5, 8]}  # it starts above the volume
    more = {"simulations/simulation_properties/mua/700": mua[first_voxel:][:16, :20]}
    path = foreign.simpa(tmp_path / "a.h5", device=device, more=more | release)
    assert centroid(qpat.read_images(path).mua) == pytest.approx([0.25, 3.25])


def test_simpas_odd_array_has_an_element_in_its_middle(tmp_path):
    path = foreign.simpa(tmp_path / "a.h5", RF[:3], device={"number_detector_elements": 3})
    assert qpat.read_scan(path).probe.x_mm.tolist() == [-0.2, 0, 0.2]


@pytest.mark.parametrize(
    ("column", "values", "positions_mm"),
    [(1, [0, 0, 0.005], [0, 0, 5]), (4, [0, 0.1, 0], [0, 1, 0]), (0, [0.1] * 3, None)],
)
def test_ipascs_frames_at_other_poses_are_other_slices(column, values, positions_mm, tmp_path):
    poses = np.zeros((3, 6))
    poses[:, column] = values
    more = {"meta_data/measurement_spatial_poses": poses, "meta_data/pulse_energy": np.zeros(3)}
    rf = np.stack([RF] * 3)[:, None]
    path = foreign.ipasc(tmp_path / "a.h5", rf, (2, 3, 1, 0), more)
    scan = qpat.read_scan(path, poses_as="frames" if column == 1 else None)
    assert np.array_equal(scan.positions_mm, positions_mm)
    assert "energies are all zero" in str(scan.notes)
    assert ("poses" in str(scan.notes)) == bool(positions_mm)
