"""Slices become a volume, and frames again."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_qpat as qpat
from napari_qpat.data.history import input_provenance, with_provenance
from napari_qpat.data.provenance import Provenance, Step
from napari_qpat.data.volumes import even_steps, evenly_spaced, slice_edges

POSITIONS = [12.0, 10.0, 10.5, 10.01, 12.0]


def numbered(positions=POSITIONS):
    """Each plane holds 10 × its frame + its wavelength's index."""
    frames = np.arange(len(positions))
    values = (10.0 * frames[:, None] + [0, 1])[..., None, None] * np.ones((3, 4))
    return qpat.as_image(values, 0.1, "pressure").assign_coords(
        frame=frames,
        wavelength=[760, 850],
        position=("frame", positions, {"units": "mm"}),
        time=("frame", 2.0 * frames),
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_slices_lie_at_their_positions_and_repeats_stay_frames(is_lazy):
    frames = numbered().chunk(frame=1) if is_lazy else numbered()
    volume = qpat.stack_slices(frames)
    assert volume.dims == ("frame", "wavelength", "z", "y", "x")
    assert (volume.chunks is not None) == is_lazy
    np.testing.assert_allclose(volume.z, [10.005, 10.5, 12])
    np.testing.assert_array_equal(volume[:, 1, :, 0, 0], [[11, 21, 1], [31, np.nan, 41]])
    np.testing.assert_array_equal(volume.time, [[2, 4, 0], [6, np.nan, 8]])
    xr.testing.assert_identical(qpat.unstack_slices(volume).compute(), numbered())


def test_a_result_is_stacked_whole_and_a_lacking_repeat_is_no_region():
    frames = numbered()
    labels = xr.ones_like(frames[:, 0], np.uint8).drop_vars("wavelength")
    result = xr.Dataset(
        {"estimate": frames, "mask": frames > -1, "labels": labels.assign_attrs(quantity="labels")}
    )
    volume = qpat.stack_slices(result)
    assert volume.labels.dtype == np.uint8
    assert volume.labels[:, :, 0, 0].values.tolist() == [[1, 1, 1], [1, 0, 1]]
    assert not volume.mask[1, :, 1].any()
    xr.testing.assert_identical(qpat.unstack_slices(volume), result)


def test_one_frame_at_each_position_gives_no_axis_of_frames():
    assert qpat.stack_slices(numbered([3.0, 2, 1])).dims == ("wavelength", "z", "y", "x")


def test_a_step_is_asked_for_and_never_overrides_positions():
    bare = qpat.as_image(np.zeros((4, 3, 3)), 0.005)
    with pytest.raises(qpat.InputError, match="step_mm"):
        qpat.stack_slices(bare)
    with pytest.raises(qpat.InputError, match="own positions"):
        qpat.stack_slices(numbered(), step_mm=1)
    np.testing.assert_allclose(np.diff(qpat.stack_slices(bare, step_mm=0.005).z), [0.005] * 3)


def test_stacking_is_no_edit_but_painting_on_the_volume_is():
    made = with_provenance(numbered(), Provenance().then(Step(name="das")))
    volume = qpat.stack_slices(made)
    assert [step.name for step in input_provenance(volume).steps] == ["das"]
    assert input_provenance(volume.isel(z=[1, 2])).steps[-1].settings == {"frames": [0, 2, 4]}
    volume[0, 0, 0, 0, 0] = 5
    assert input_provenance(volume).steps[-1].name == "edit"


def test_cropping_a_volume_along_z_is_an_edit():
    volume = qpat.as_image(np.zeros((4, 3, 3)), 0.1).rename(frame="z").assign_coords(z=range(4))
    made = with_provenance(volume, Provenance().then(Step(name="das")))
    assert input_provenance(made).steps[-1].name == "das"
    assert input_provenance(made[1:]).steps[-1].name == "edit"


def test_slabs_reach_halfway_to_their_neighbours():
    assert slice_edges(np.array([0, 1, 3.0])).tolist() == [-0.5, 0.5, 2, 4]


def test_a_stage_that_skipped_steps_keeps_its_slices_at_their_places():
    volume = evenly_spaced(qpat.stack_slices(numbered([0, 0.5, 2.0])))
    assert volume.z.values.tolist() == [0, 0.5, 1, 1.5, 2]
    assert volume[0, :, 0, 0].values.tolist() == [0, 10, 10, 20, 20]
    assert qpat.unstack_slices(volume).position.values.tolist() == [0, 0.5, 2]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(0.1, 3), min_size=1, max_size=8), st.sampled_from([1, -1]))
def test_even_steps_show_every_slice_and_always_the_nearest(steps, sign):
    z = sign * np.cumsum([0, *steps])
    even, shown = even_steps(z)
    assert set(shown) == set(range(len(z)))
    np.testing.assert_allclose(abs(z[shown] - even), abs(z - even[:, None]).min(1), atol=1e-9)
