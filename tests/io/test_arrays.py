"""3-D arrays, rasters and moving probes, from their files to a Scan and back."""

import pickle

import foreign
import numpy as np
import pytest
from scipy.io import savemat

import napari_qpat as qpat
from napari_qpat.data.history import provenance_attrs
from napari_qpat.data.scan_history import scan_provenance
from napari_qpat.data.stored_array import StoredArray
from napari_qpat.io.answers import read_answers, write_answers
from napari_qpat.settings.answers import Answers, Unanswered

MATRIX = qpat.Probe.matrix(5, 4, 1.5).positions_mm
BOWL = qpat.Probe.bowl(40, 30)
LINE = qpat.Probe([1, 2, 3, 4], [0, 0, 0, 0])
RING = qpat.Probe.arc(8, 20)


def numbered(*shape):
    """Each trace holds its own number, counted through the leading axes."""
    return np.arange(1, 1 + np.prod(shape), dtype="i2").reshape(*shape, 1) * np.ones(300, "i2")


def write_ipasc(path, positions_mm, facing=None, field_mm=None, frames=1, **meta):
    items = {
        "binary_time_series_data": numbered(frames, len(positions_mm)).transpose(1, 2, 0)[
            :, :, None
        ]
    }
    items |= {
        f"meta_data/{name}": value for name, value in (meta | {"ad_sampling_rate": 2e7}).items()
    }
    for n, position in enumerate(positions_mm):
        detector = f"meta_data_device/detectors/detection_element_{n}/detector"
        items[f"{detector}_position"] = np.divide(position, 1000)
        if facing is not None:
            items[f"{detector}_orientation"] = np.broadcast_to(facing, np.shape(positions_mm))[n]
    if field_mm is not None:
        items["meta_data_device/general/field_of_view"] = np.divide(field_mm, 1000)
    return foreign.write_hdf5(path, items)


def moving(tmp_path, probe, table, frames=3, **answers):
    np.save(tmp_path / "rf.npy", numbered(frames, len(probe)))
    (tmp_path / "poses.csv").write_text(table, "utf-8")
    answers = {"axes": "frame,element,sample", "poses": tmp_path / "poses.csv"} | answers
    return qpat.read_scan(tmp_path / "rf.npy", probe, 20, **answers)


def test_a_table_gives_a_bowl_and_the_way_its_elements_face(tmp_path):
    columns = np.c_[BOWL.positions_mm, -BOWL.directions]
    np.savetxt(tmp_path / "a.csv", columns, delimiter=",", header="x_mm,y_mm,z_mm,nx,ny,nz")
    probe = qpat.read_probe(tmp_path / "a.csv")
    np.testing.assert_allclose(np.c_[probe.positions_mm, probe.directions], columns)
    qpat.write_probe(probe, tmp_path / "a.json")
    assert qpat.read_probe(tmp_path / "a.json") == probe


def test_one_column_of_positions_is_told_what_it_lacks(tmp_path):
    (tmp_path / "a.csv").write_text("x_mm\n-0.3\n0\n0.3\n")
    with pytest.raises(qpat.InputError, match="head two columns x_mm and y_mm"):
        qpat.read_probe(tmp_path / "a.csv")


def test_a_matrix_in_a_table_asks_for_its_side_and_takes_the_answer(tmp_path):
    np.savetxt(tmp_path / "a.csv", MATRIX, delimiter=",", header="x_mm,y_mm,z_mm")
    np.save(tmp_path / "rf.npy", numbered(20))
    given = tmp_path / "rf.npy", tmp_path / "a.csv", 20
    with pytest.raises(Unanswered) as error:
        qpat.read_scan(*given).suggested_grid()
    assert list(error.value.questions) == ["sample_side"]
    assert np.mean(qpat.read_scan(*given, sample_side="-z").suggested_grid().z_mm) < -10
    assert not qpat.read_scan(*given, sample_side="plane").suggested_grid().is_volume


@pytest.mark.parametrize(("order", "axes"), [((0, 1, 2), None), ((2, 1, 0), "sample,x,y")])
def test_a_raster_has_each_trace_at_its_row_and_column(order, axes, tmp_path):
    np.save(tmp_path / "rf.npy", numbered(4, 5).transpose(order))
    scan = qpat.read_scan(tmp_path / "rf.npy", None, 20, raster_step_mm="0.1 × 0.3", axes=axes)
    row, column = np.divmod(np.asarray(scan.rf)[:, 0] - 1, 5)
    expected = np.c_[0.1 * (column - 2), 0.3 * (row - 1.5), 0 * row]
    np.testing.assert_allclose(scan.probe.positions_mm, expected, atol=1e-12)
    assert scan.probe.directions[0].tolist() == [0, 0, 1]


def test_a_raster_in_an_unclear_order_or_with_unclear_steps_is_asked_about(tmp_path):
    np.save(tmp_path / "rf.npy", numbered(4, 5).T)
    with pytest.raises(Unanswered, match="y,x,sample"):
        qpat.read_scan(tmp_path / "rf.npy", None, 20, raster_step_mm=0.1)
    with pytest.raises(qpat.InputError, match="decimal comma"):
        Answers(raster_step_mm="1,5")
    with pytest.raises(qpat.InputError, match="bare array"):
        qpat.read_scan(write_ipasc(tmp_path / "a.h5", MATRIX), raster_step_mm=0.1)


def heard_by(probe, sources_mm, noise=0.0):
    """The N-shaped pulses of small spheres, at 20 MHz and 1500 m/s."""
    distance = np.linalg.norm(probe.positions_mm[:, None] - sources_mm, axis=-1)[..., None]
    ahead = distance - 1.5 * np.arange(200) / 20
    rf = np.sum(ahead / distance * np.exp(-((ahead / 0.3) ** 2)), axis=1)
    return rf + np.random.default_rng(0).normal(0.5, noise * rf.max(), rf.shape)


RASTER = qpat.Probe.matrix(24, 16, 0.3)


@pytest.mark.parametrize("given", [{"raster_step_mm": 0.3}, {"probe": RASTER}])
@pytest.mark.parametrize("axis", "xy")
def test_a_stage_that_goes_back_and_forth_is_noticed_and_undone(axis, given, tmp_path):
    true = heard_by(RASTER, [(2, -1, 6), (-1, 2, 9)], noise=0.05)
    stored = true.reshape(16, 24, -1).copy()
    if axis == "x":
        stored[1::2] = stored[1::2, ::-1].copy()
    else:
        stored[:, 1::2] = stored[::-1, 1::2].copy()
    np.save(tmp_path / "rf.npy", stored)
    given = given | {"sampling_rate_mhz": 20, "axes": "y,x,sample"}
    with pytest.raises(Unanswered, match=f"second line along {axis}.*--zigzag"):
        qpat.read_scan(tmp_path / "rf.npy", **given)
    scan = qpat.read_scan(tmp_path / "rf.npy", zigzag=axis, **given)
    np.testing.assert_array_equal(scan.rf, true)
    assert scan_provenance(scan).steps[0].settings["zigzag"] == axis
    kept = qpat.read_scan(tmp_path / "rf.npy", zigzag="none", **given)
    np.testing.assert_array_equal(kept.rf, stored.reshape(true.shape))


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(
    "sources_mm",
    [
        [(0, 0, 5)],
        [(2, -1, 6), (-2, 1, 6)],
        [(x, 1, 5) for x in np.arange(-12, 12, 0.2)],
        [(1, y, 5) for y in np.arange(-12, 12, 0.2)],
        [(x, x / 8, 5) for x in np.arange(-12, 12, 0.2)],
    ],
)
def test_a_raster_in_the_right_order_is_not_doubted(sources_mm, noise, tmp_path):
    for columns, rows in ((24, 16), (16, 24), (20, 21), (60, 6), (6, 60)):
        probe = qpat.Probe.matrix(columns, rows, 0.3)
        np.save(tmp_path / "rf.npy", heard_by(probe, sources_mm, noise))
        assert not qpat.read_scan(tmp_path / "rf.npy", probe, 20, 1500).notes


def test_noise_alone_shows_no_order(tmp_path):
    rng = np.random.default_rng(0)
    for rows, columns in [(4, 4), (4, 6), (8, 5), (20, 30)] * 15:
        np.save(tmp_path / "rf.npy", rng.normal(size=(rows, columns, 100)))
        scan = qpat.read_scan(tmp_path / "rf.npy", None, 20, 1500, raster_step_mm=0.1)
        assert len(scan.notes) == 1  # of the axes


def test_rows_that_are_taken_for_columns_are_noticed(tmp_path):
    rf, swapped = heard_by(RASTER, [(2, -1, 6)], noise=0.05), qpat.Probe.matrix(16, 24, 0.3)
    np.save(tmp_path / "flat.npy", rf)
    with pytest.warns(qpat.InputWarning, match="rows of 24 positions better than the 16"):
        assert "rows of 24" in qpat.read_scan(tmp_path / "flat.npy", swapped, 20).notes[0]
    np.save(tmp_path / "rf.npy", rf.reshape(16, 24, -1))
    with pytest.raises(qpat.InputError, match=r"24 positions along x.*16 columns"):
        qpat.read_scan(tmp_path / "rf.npy", swapped, 20, axes="y,x,sample")


def test_answers_about_a_raster_are_used_or_refused(tmp_path):
    np.save(tmp_path / "rf.npy", numbered(4))
    with pytest.raises(qpat.InputError, match="zigzag is for a raster"):
        qpat.read_scan(tmp_path / "rf.npy", LINE, 20, zigzag="x")
    with pytest.raises(qpat.InputError, match="has no axis y"):
        qpat.read_scan(tmp_path / "rf.npy", None, 20, raster_step_mm=(1, 2), axes="x,sample")


def test_a_large_array_is_recorded_by_its_answers_and_not_by_its_positions(tmp_path):
    np.save(tmp_path / "rf.npy", np.zeros((70, 70, 80), "i1"))
    np.savez(tmp_path / "places.npz", positions_mm=qpat.Probe.bowl(4900, 40).positions_mm)
    for name, value in (("raster_step_mm", [0.1]), ("probe", str(tmp_path / "places.npz"))):
        scan = qpat.read_scan(
            tmp_path / "rf.npy", sampling_rate_mhz=20, axes="y,x,sample", **{name: value}
        )
        history = scan_provenance(scan)
        assert len(str(provenance_attrs(history))) < 3000
        assert (history.steps[0].settings[name], history.steps[0].missing) == (value, "")
    in_memory = qpat.Scan(scan.rf, scan.probe, 20)
    assert "write_scan" in scan_provenance(in_memory).steps[0].missing


@pytest.mark.parametrize(
    "table",
    [
        "frame,z_mm,ry_deg\n0,0,0\n1,2,90\n2,4,180\n",
        "Run 7\nFrame;Z (cm);Rotation about Y [rad]\n3;0,4;3,14159265\n\n1;0;0\n2;0,2;1,57079633\n",
        "z\ty angle\nmm\t°\n0\t0\n2\t90\n4\t180\n",
    ],
)
def test_a_probe_is_turned_and_then_moved_by_its_table(table, tmp_path):
    scan = moving(tmp_path, LINE, table, poses_as="array")
    first_elements = [[1, 0, 0], [0, 0, 1], [-1, 0, 4]]
    # These lie in y = 0, and face along y, so they are no 2-D probe.
    np.testing.assert_allclose(scan.probe.positions_mm[::4], first_elements, atol=1e-6)
    np.testing.assert_allclose(scan.probe.directions, [[0, 1, 0]] * 12, atol=1e-6)
    assert isinstance(scan.rf, StoredArray)
    assert np.asarray(pickle.loads(pickle.dumps(scan.rf)))[:, 0].tolist() == list(range(1, 13))


def test_a_line_that_leaves_its_plane_asks_and_a_ring_that_steps_stays_frames(tmp_path):
    table = "z_mm\n12\n11\n10\n"
    with pytest.raises(Unanswered, match="poses_as"):
        moving(tmp_path, LINE, table)
    assert moving(tmp_path, LINE, table, poses_as="frames").positions_mm.tolist() == [12, 11, 10]
    assert moving(tmp_path, RING, table).positions_mm.tolist() == [12, 11, 10]
    assert "cylinder of radius 20" in repr(moving(tmp_path, RING, table, poses_as="array").probe)


@pytest.mark.parametrize("table", ["z_mm,\n1,\n2,\n4,\n", "Stage\nz\n(cm)\n0.1\n0.2\n0.4\n"])
def test_one_column_is_a_table_of_poses(table, tmp_path):
    scan = moving(tmp_path, RING, table)
    assert scan.positions_mm == pytest.approx([1, 2, 4])
    assert "The poses come from poses.csv." in scan.notes


@pytest.mark.parametrize(
    ("probe", "table", "poses_as", "cause"),
    [
        (LINE, "y_mm\n0\n1\n2\n", None, "sweep across the image as z_mm"),
        (LINE, "y_mm\n0\n1\n2\n", "array", "sweep across the image as z_mm"),
        (LINE, "x_mm,y_mm,z_mm\n0,0,7\n0,1,7\n5,0,7\n", None, "sweep across the image as z_mm"),
        (RING, "y_mm\n0\n1\n2\n", None, "sweep across the image as z_mm"),
        (qpat.Probe.line(4, 1), "rz_deg\n0\n60\n120\n", None, "spin about the depth as ry_deg"),
        (LINE, "frame,z_mm\n0,0.5\n1,0.5\n2,0.5\n", None, "not the step from the last"),
        (BOWL, "z_mm\n0.001\n0.002\n0.003\n", None, "check the unit"),
    ],
)
def test_poses_in_other_axes_or_as_steps_are_refused(probe, table, poses_as, cause, tmp_path):
    with pytest.raises(qpat.InputError, match=cause):
        moving(tmp_path, probe, table, poses_as=poses_as)


@pytest.mark.parametrize(
    ("probe", "table"),
    [
        (LINE, "x_mm,y_mm\n0,0\n4,1\n8,0\n"),  # along a curved surface
        (qpat.Probe.line(4, 1), "rz_deg\n-20\n0\n20\n"),  # tilted on the spot
        (qpat.Probe([-1, 0, 1, 2], [-15] * 4), "rz_deg\n0\n120\n240\n"),  # round the sample
        (RING, "y_mm\n0\n1\n2\n"),
    ],
)
def test_a_probe_may_move_within_its_plane(probe, table, tmp_path):
    joined = moving(tmp_path, probe, table, poses_as="array").probe
    assert (joined.is_planar, len(joined)) == (True, 3 * len(probe))


def test_poses_in_memory_are_checked_alike():
    scan = qpat.Scan(numbered(3, 4), LINE, 20)
    with pytest.raises(qpat.InputError, match="moves the probe along y"):
        qpat.join_poses(scan, np.outer([0, 1, 2], [0, 1, 0]))
    with pytest.raises(qpat.InputError, match="not the step from the last"):
        qpat.join_poses(scan, [(0, 0, 0.5)] * 3)


def test_a_scanners_own_steps_make_a_cylinder_when_that_is_asked_for(tmp_path):
    stepped = qpat.Scan(numbered(3, 8), RING, 20, positions_mm=[5, 6, 8])
    qpat.write_scan(stepped, tmp_path / "a.hdf5")
    assert qpat.read_scan(tmp_path / "a.hdf5").frames == 3
    probe = qpat.read_scan(tmp_path / "a.hdf5", poses_as="array").probe
    assert probe.z_mm.tolist() == np.repeat([5, 6, 8], 8).tolist()


def test_a_ring_that_turns_in_its_plane_is_a_denser_ring(tmp_path):
    probe = moving(tmp_path, RING, "rz_deg\n0\n15\n30\n").probe
    assert probe.is_planar
    angles = np.sort(np.angle(probe.x_mm + 1j * probe.y_mm, deg=True))
    assert np.diff(angles) == pytest.approx(15)


def test_one_detector_on_a_stage_is_a_raster_whose_side_is_answered(tmp_path):
    table = "x_mm,y_mm\n" + "".join(f"{x},{y}\n" for x, y, _ in MATRIX)
    scan = moving(tmp_path, qpat.Probe([0], [0]), table, frames=20, sample_side="-z")
    np.testing.assert_array_equal(scan.probe.positions_mm, MATRIX)
    assert scan.probe.directions[0].tolist() == [0, 0, -1]


def test_each_poses_energy_is_divided_out_and_visits_are_frames(tmp_path):
    table = "x_mm,energy (mJ)\n0,1\n5,3\n0,2\n5,4\n"
    scan = moving(tmp_path, BOWL, table, frames=4)
    corrected = np.asarray(scan.rf)[:, ::40, 0] / scan.pulse_energy
    assert corrected == pytest.approx(np.array([[1 / 1, 41 / 3], [81 / 2, 121 / 4]]))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("frame,rz\n0,0\n1,1\n2,2\n", "'rz' states no unit"),
        ("frame,z\n0,0\n1,1\n2,2\n", "'z' states no unit"),
        ("z_mm,angle_deg\n0,0\n1,1\n2,2\n", "axis of a rotation"),
        ("z_mm\n0\n1\n", "2 poses, and the signals are 3 frame"),
        ("0,0\n1,1\n2,2\n", "no clear poses"),
    ],
)
def test_unclear_poses_are_refused(table, cause, tmp_path):
    with pytest.raises(qpat.InputError, match=cause):
        moving(tmp_path, BOWL, table)


def test_answers_about_poses_move_with_their_folder(tmp_path):
    (tmp_path / "rig").mkdir()
    (tmp_path / "rig" / "poses.csv").write_text("z_mm\n0\n1\n")
    answers = Answers(probe=BOWL, poses=tmp_path / "rig" / "poses.csv", poses_as="array")
    write_answers(answers, tmp_path / "rig" / "a.json")
    moved = (tmp_path / "rig").rename(tmp_path / "moved")
    assert read_answers(moved / "a.json") == answers.updated(poses=moved / "poses.csv")


@pytest.mark.parametrize(
    ("facing", "field_mm", "side"),
    [
        ((0, 0, 1), (-4, 4, -4, 4, -20, 0), -1),  # orientations that point away from the field
        ((0, 0, -1), None, -1),
        (None, (-4, 4, -4, 4, 0, 20), 1),
        ((0, 0, 1.57), None, None),  # angles
        (None, (-4, 4, -4, 4, -9, 9), None),
    ],
)
def test_ipascs_matrix_faces_its_field_or_its_orientations(facing, field_mm, side, tmp_path):
    probe = qpat.read_scan(write_ipasc(tmp_path / "a.h5", MATRIX, facing, field_mm)).probe
    np.testing.assert_allclose(probe.positions_mm, MATRIX)
    assert (probe.directions[0, 2] if probe.states_facing else None) == side


def test_ipascs_line_that_turns_about_its_depth_gives_a_volume_in_the_files_axes(tmp_path):
    poses = np.outer([0, np.pi / 2, np.pi], [0, 0, 0, 0, 0, 1])
    line = LINE.positions_mm + np.array([0, 7, 0])
    path = write_ipasc(
        tmp_path / "a.h5", line, None, (0, 5, 7, 7, 0, 30), 3, measurement_spatial_poses=poses
    )
    with pytest.raises(Unanswered, match="poses_as"):
        qpat.read_scan(path)
    scan = qpat.read_scan(path, poses_as="array")
    expected = [[1, 7, 0], [-7, 1, 0], [-1, -7, 0]]
    np.testing.assert_allclose(scan.probe.positions_mm[::4], expected, atol=1e-6)
    np.testing.assert_allclose(scan.probe.directions, [[0, 0, 1]] * 12, atol=1e-6)
    assert "radians about the file's x3" in str(scan.notes)
    assert "slice" not in str(scan.notes)


@pytest.mark.parametrize("angles", [(0.1, 0.2, 0), (0, 0, 30)])
def test_ipascs_angles_are_not_guessed_at(angles, tmp_path):
    poses = np.outer([0, 1], [0, 0, 0, *angles])
    path = write_ipasc(
        tmp_path / "a.h5", BOWL.positions_mm, frames=2, measurement_spatial_poses=poses
    )
    with pytest.raises(Unanswered, match="order or unit"):
        qpat.read_scan(path)
    assert qpat.read_scan(path, poses_as="frames").frames == 2


def test_ipascs_energy_of_each_trace_is_divided_out(tmp_path):
    energy = np.arange(1.0, 21)[:, None]
    scan = qpat.read_scan(write_ipasc(tmp_path / "a.h5", MATRIX, pulse_energy=energy))
    assert scan.pulse(0, 0) / scan.time_gain == pytest.approx(10.5)


@pytest.mark.parametrize(
    "probe", [BOWL, qpat.Probe.matrix(5, 4, 1, facing=(0, 0, -1)), qpat.Probe(*MATRIX.T[:2])]
)
def test_an_export_gives_the_array_back_to_us_and_to_other_readers(probe, tmp_path):
    import h5py

    qpat.write_scan(qpat.Scan(numbered(len(probe)), probe, 20), tmp_path / "a.hdf5")
    assert qpat.read_scan(tmp_path / "a.hdf5").probe == probe
    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        del file["qpat"]
    plain = qpat.read_scan(tmp_path / "a.hdf5").probe
    np.testing.assert_allclose(plain.positions_mm, probe.positions_mm, atol=1e-9)
    np.testing.assert_allclose(plain.directions, probe.directions, atol=1e-9)
    assert plain.states_facing or not probe.states_facing


def test_other_formats_keep_their_arrays(tmp_path):
    items = {"raw_data": numbered(1, 1, 40), "GEOMETRY": BOWL.positions_mm / 1000}
    patato = qpat.read_scan(
        foreign.write_hdf5(tmp_path / "a.h5", items | {"wavelengths": [800]}, fs=2e7)
    )
    np.savez(tmp_path / "a.npz", rf=numbered(40), positions_mm=BOWL.positions_mm)
    for scan in (patato, qpat.read_scan(tmp_path / "a.npz", sampling_rate_mhz=20)):
        np.testing.assert_allclose(scan.probe.positions_mm, BOWL.positions_mm)


@pytest.mark.parametrize("shape", [(6, 6, 10), (6, 6)])
def test_k_waves_plane_of_sensors_faces_its_grid_and_a_2d_grid_stays_a_slice(shape, tmp_path):
    mask = np.zeros(shape, "u1")
    mask.reshape(6, 6, -1)[..., -1] = 1
    variables = {"sensor_data": numbered(36), "sensor": {"mask": mask}}
    savemat(tmp_path / "a.mat", variables | {"kgrid": {"dx": 1e-3, "dt": 5e-8}})
    probe = qpat.read_scan(tmp_path / "a.mat", mask_order="columns").probe
    assert probe.is_planar == (len(shape) == 2)
    if len(shape) == 3:
        assert (probe.z_mm[0], probe.directions[0, 2]) == pytest.approx((4, -1))


@pytest.mark.parametrize(
    ("table", "is_z"),
    [("z_mm\n0\n1\n3\n", True), ("x_mm\n0\n1\n3\n", False), ("x_mm,z_mm\n0,0\n1,1\n3,3\n", False)],
)
def test_only_poses_that_step_across_the_plane_make_a_volume(table, is_z, tmp_path):
    qpat.write_scan(moving(tmp_path, LINE, table, poses_as="frames"), tmp_path / "a.hdf5")
    frames = qpat.das(qpat.read_scan(tmp_path / "a.hdf5"), qpat.Grid((-1, 1), (1, 2), 0.2))
    qpat.write_images(frames, tmp_path / "a.nc")
    frames = qpat.read_images(tmp_path / "a.nc").pressure
    assert len(set(frames.position.values)) == 3
    if is_z:
        assert qpat.stack_slices(frames).z.values.tolist() == [0, 1, 3]
        return
    with pytest.raises(qpat.InputError, match="not the slices of a volume"):
        qpat.stack_slices(frames)
    with pytest.raises(qpat.InputError, match="not the slices of a volume"):
        qpat.whole_regions(qpat.tissue_table(frames, None), frames.position)


def test_a_probe_that_is_turned_over_steps_along_its_own_z(tmp_path):
    table = "z_mm,ry_deg\n0,180\n1,180\n3,180\n"
    assert moving(tmp_path, LINE, table, poses_as="frames").positions_mm.tolist() == [0, -1, -3]


def test_poses_at_which_the_laser_missed_are_no_silent_elements():
    energy = np.ones((6, 2))
    energy[2, 1] = 0
    scan = qpat.Scan(np.ones((6, 2, 4, 50)), qpat.Probe.line(4, 0.3), 40, pulse_energy=energy)
    array = qpat.join_poses(scan, shifts_mm=np.outer(range(6), [0, 0, 1]))
    assert set(array.probe.z_mm) == {0, 1, 3, 4, 5}
    np.testing.assert_array_equal(np.asarray(array.rf), 1)
    assert "1 pose(s) had a pulse with no energy" in str(array.notes)
