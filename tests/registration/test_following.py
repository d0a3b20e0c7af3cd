import numpy as np
import pytest
import xarray as xr
from animals import Animal, dice
from scipy import ndimage

import napari_qpat as qpat
from napari_qpat.data.tissues import attached_tissues, tissue_attrs

POSES = (
    {},
    {"shift_mm": (2.1, -1.3)},
    {"turn_deg": 25, "shift_mm": (-1, 0.5)},
    {"breath_mm": 1.3},
    {"turn_deg": -14, "shift_mm": (1.5, 1.5), "breath_mm": 0.7},
)


@pytest.fixture
def animal():
    return Animal(1)


def test_labels_follow_shifts_turns_and_breaths(animal):
    stack, truth = animal.frames(*POSES)
    named = truth[0].assign_attrs(tissue_attrs({3: qpat.Tissue(name="liver")}))
    followed = qpat.follow_labels(named, stack, frame=0)
    assert (followed[0] == truth[0]).all()
    for frame in range(1, len(POSES)):
        assert dice(truth[0], truth[frame]) < 0.85
        assert dice(followed[frame], truth[frame]) > 0.92
    assert attached_tissues(followed)[3].name == "liver"
    assert not qpat.tissue_table(stack, followed)["review"].any()


def test_a_dye_and_a_weaker_pulse_are_no_poor_match(animal):
    stack, truth = animal.frames({}, {"shift_mm": (1, 1)})
    stack[1] *= 0.3 * (1 + (truth[1] == truth.max()))
    assert dice(qpat.follow_labels(truth[0], stack, frame=0)[1], truth[1]) > 0.92


@pytest.mark.parametrize("fault", ["another", "empty", "noise", "missing", "over", "away", "gone"])
def test_a_poor_match_is_flagged_in_tables_and_files(animal, fault, rng, tmp_path):
    stack, truth = animal.frames({}, {}, {"shift_mm": (0.5, 0)})
    if fault == "gone":  # all is as it was, but for one organ
        hole = ndimage.binary_dilation(animal.organs == 3, iterations=2)
        _, beside = ndimage.distance_transform_edt(hole, return_indices=True)
        animal.pressure[hole] = ndimage.gaussian_filter(animal.pressure[*beside], 2)[hole]
    stack[1] = {
        "another": Animal(2).pose()[0],
        "empty": 0,
        "noise": rng.normal(size=stack[0].shape),
        "missing": np.nan,
        "over": animal.pose(turn_deg=150)[0],
        "away": animal.pose(shift_mm=(0, 15))[0],
        "gone": animal.pose()[0],
    }[fault]
    with pytest.warns(qpat.InputWarning, match="1 of 3 frames match poorly, and need review: 1"):
        followed = qpat.follow_labels(truth[0], stack, frame=0)
    for name in ("labels.nc", "labels.ome.tif"):
        qpat.write_images(followed, tmp_path / name)
        table = qpat.tissue_table(stack, qpat.read_images(tmp_path / name)["labels"])
        assert (table["review"] == (table["frame"] == 1)).all()
        assert set(table["frame"]) == {0, 1, 2}


def test_so2_and_whole_regions_carry_the_flag(animal):
    stack, truth = animal.frames({}, {}, {})
    stack = stack.assign_coords(position=("frame", [1.0, 2, 3]))
    labels = truth.assign_coords(stack.coords).assign_coords(match=("frame", [1, 0.2, 0.9]))
    spectra = qpat.unmix_regions(stack.expand_dims(wavelength=[760, 850], axis=1), labels)
    assert (spectra["review"] == (spectra["frame"] == 1)).all()
    whole = qpat.whole_regions(qpat.tissue_table(stack, labels), [1, 2, 3])
    assert set(zip(whole["match"], whole["review"], strict=True)) == {(0.2, True)}


def test_no_single_organ_is_found_in_another_animal(animal):
    image, truth = animal.pose()
    others = xr.concat([Animal(seed).pose()[0] for seed in range(2, 8)], "frame")
    for label in np.unique(truth)[1:]:
        with pytest.warns(qpat.InputWarning, match="6 of 6 frames match poorly"):
            qpat.follow_labels(truth == label, others, drawn_on=image)


def test_one_drawing_is_taken_to_be_of_the_animal_at_rest(animal):
    stack, truth = animal.frames({"breath_mm": 1.2}, {}, {}, {}, {"breath_mm": 0.8})
    followed = qpat.follow_labels(truth[1].values, stack)
    assert followed["match"].argmax("frame") in (1, 2, 3)
    assert dice(followed[0], truth[0]) > 0.92


def test_with_two_poses_the_drawn_frame_must_be_known(animal):
    stack, truth = animal.frames(*[{}] * 6, *[{"shift_mm": (1.5, 0)}] * 9)
    with pytest.raises(qpat.InputError, match=r"lies differently in frames .* give the frame"):
        qpat.follow_labels(truth[0], stack)
    painted = truth[0].assign_attrs(drawn_in_frames="2 9")
    assert dice(qpat.follow_labels(painted, stack), truth) > 0.95


def test_drawn_frames_stay_and_the_others_follow_the_nearest(animal):
    stack, truth = animal.frames(*POSES)
    drawn = xr.zeros_like(truth)
    drawn[0], drawn[4] = truth[0], truth[4].where(truth[4] == 3, 0)
    followed = qpat.follow_labels(drawn, stack)
    assert (followed[[0, 4]] == drawn[[0, 4]]).all()
    assert dice(followed[1], truth[1]) > 0.92
    assert np.unique(followed[3]).tolist() == [0, 3]
    assert qpat.follow_labels(followed, stack).equals(followed)


def test_a_drawing_for_each_position_is_moved_within_it(animal):
    stack, truth = animal.frames({}, {"shift_mm": (2, 0)}, {"turn_deg": 9}, {"turn_deg": 30})
    stack = stack.assign_coords(position=("frame", [1.0, 1, 2, 2]))
    drawn = truth[[1, 2]].assign_coords(position=("frame", [1.0, 2]))
    for labels in (drawn, drawn.values[[0, 0, 1, 1]]):
        assert dice(qpat.follow_labels(labels, stack, frame=[1, 2]), truth) > 0.95


def test_slices_are_reached_one_by_one_and_flagged_once_the_organs_differ(animal):
    """The last turn is more than one registration finds."""
    stack, truth = animal.frames(*({"turn_deg": turn} for turn in (50, 25, 0, 0, -20)))
    stack = xr.concat([stack, Animal(2).pose()[0]], "frame")
    stack = stack.assign_coords(position=("frame", [3.0, 4, 5, 5, 6, 7]))
    drawing = truth[2].assign_coords(position=5.0)
    with pytest.warns(qpat.InputWarning, match="need review: 5"):
        followed = qpat.follow_labels(drawing, stack)
    assert dice(followed[:5], truth) > 0.92
    volume = qpat.stack_slices(stack)
    with pytest.warns(qpat.InputWarning):
        in_volume = qpat.follow_labels(drawing, volume)
    assert in_volume.dims == volume.dims
    assert qpat.tissue_table(volume, in_volume).query("frame == 0")["review"].all()
    with pytest.raises(qpat.InputError, match="does not say at which it was made"):
        qpat.follow_labels(truth[2], stack)


def test_the_next_visit_may_have_another_grid_and_other_positions(animal):
    before, drawing = (one.assign_coords(position=40.0) for one in animal.pose())
    grid = qpat.Grid((-11, 14), (-14, 13), 0.125)
    now, truth = animal.pose(turn_deg=-18, shift_mm=(-1.5, 2), breath_mm=0.5, grid=grid)
    guess = qpat.follow_labels(drawing, now[::-1], drawn_on=before)
    assert guess.dims == ("y", "x")
    assert dice(guess[::-1], truth) > 0.9
    slices = xr.concat([Animal(2).pose(grid=grid)[0], now], "frame")
    with pytest.warns(qpat.InputWarning, match="1 of 2 frames match poorly, and need review: 0"):
        guess = qpat.follow_labels(
            drawing, slices.assign_coords(position=("frame", [40.0, 41])), drawn_on=before
        )
    assert dice(guess[1], truth) > 0.9


def test_a_poor_guess_stays_flagged_when_it_is_followed_further(animal):
    (image, truth), (other, _) = animal.pose(), Animal(2).frames({}, {})
    with pytest.warns(qpat.InputWarning, match="match this image poorly"):
        guess = qpat.follow_labels(truth, other[0], drawn_on=image)
    with pytest.warns(qpat.InputWarning, match="2 of 2 frames"):
        qpat.follow_labels(guess, other, frame=0)


def test_the_measured_mouse_is_followed(shared_data):
    mouse = qpat.das(qpat.read_scan(shared_data / "patato" / "test_data.hdf5"))[0]
    rows, columns = np.indices(mouse.shape[1:])
    tumour = np.hypot(rows - 220, columns - 232) < 60
    later = mouse[1].copy(data=ndimage.rotate(mouse[1], 12, reshape=False, mode="nearest"))
    guess = qpat.follow_labels(tumour, later, drawn_on=mouse[0])
    assert dice(guess, ndimage.rotate(tumour, 12, reshape=False, order=0)) > 0.97


def test_what_cannot_be_followed_is_refused(animal):
    stack, truth = animal.frames({}, {})
    with pytest.raises(qpat.InputError, match="mark no region"):
        qpat.follow_labels(0 * truth[0], stack)
    with pytest.raises(qpat.InputError, match="frame is 2"):
        qpat.follow_labels(truth[0], stack, frame=2)
    with pytest.raises(qpat.InputError, match="not all whole numbers"):
        qpat.follow_labels(truth[0] / 7, stack)
    with pytest.raises(qpat.InputError, match="no pixel size"):
        qpat.follow_labels(truth[0].values, stack.drop_vars(["x", "y"]))
