import numpy as np
import pytest
import xarray as xr
from animals import Animal

import napari_qpat as qpat

BREATH, SHIFTED = {"breath_mm": 0.8}, {"shift_mm": (0.6, 0)}


def test_the_mean_leaves_out_breaths_and_another_pose():
    stack, _ = Animal().frames(BREATH, {}, {}, BREATH, {}, {}, {}, {}, {}, {}, *[SHIFTED] * 6)
    at_rest = [1, 2, 4, 5, 6, 7, 8, 9]
    mean = qpat.still_image(stack)
    assert mean["averaged_frames"].values.tolist() == [8]
    assert np.allclose(mean[0], stack[at_rest].mean("frame"))
    stillest = qpat.still_image(stack, "stillest")
    assert stillest["frame"].item() in at_rest
    assert (stillest[0] == stack[stillest["frame"].item()]).all()


def test_each_position_and_wavelength_has_its_own_still_planes():
    first, _ = Animal(0).frames({}, BREATH, {}, {}, {})
    second, _ = Animal(1).frames({}, {}, {}, {}, BREATH)
    frames = xr.concat([first, second], "frame")
    other = xr.concat([first[[0, 2, 1, 3, 4]], second], "frame")
    stack = xr.concat([frames, 2 * other], "wavelength").transpose("frame", ...)
    stack = stack.assign_coords(wavelength=[760, 850], position=("frame", [1.0] * 5 + [2.0] * 5))
    mean = qpat.still_image(stack.chunk(frame=1))
    assert mean["position"].values.tolist() == [1, 2]
    assert np.allclose(mean[0, 0], first[[0, 2, 3, 4]].mean("frame"))
    assert np.allclose(mean[0, 1], 2 * first[[0, 2, 3, 4]].mean("frame"))
    assert np.allclose(mean[1, 0], second[:4].mean("frame"))
    assert np.allclose(
        qpat.still_image(qpat.stack_slices(stack)), mean.transpose("wavelength", ...)
    )


def test_what_has_no_still_frame_is_said():
    stack, _ = Animal().frames({}, BREATH)
    with pytest.warns(qpat.InputWarning, match="Two frames cannot show"):
        assert np.allclose(qpat.still_image(stack)[0], stack[0])
    with pytest.raises(qpat.InputError, match="estimate or unmix afterwards"):
        qpat.still_image(xr.Dataset({"estimate": stack, "uncertainty": stack}))
    with pytest.raises(qpat.InputError, match="keep"):
        qpat.still_image(stack, "median")
