"""An overlay lies where it was drawn, or is refused."""

import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.images import plane_coords
from napari_qpat.data.origin import corner_coords, has_default_origin
from napari_qpat.data.overlays import align_to

GRID = qpat.Grid((-3, 3), (5, 9), 0.5)
IMAGE = xr.DataArray(np.zeros(GRID.shape), plane_coords(GRID.y, GRID.x), ("y", "x"))
DRAWN = np.zeros(GRID.shape, int)
DRAWN[1:3, 8:11] = 4
STACK = IMAGE.expand_dims(frame=[0, 1, 2], wavelength=[700.0, 800.0]).assign_coords(
    position=("frame", [10.0, 10.0, 12.0])
)


def drawn(**coords):
    return IMAGE.copy(data=DRAWN).assign_coords(coords).assign_attrs(quantity="labels")


@pytest.mark.parametrize("zoom", [1, 3])
def test_a_drawing_with_no_origin_lies_on_the_image_of_its_size(zoom):
    overlay = qpat.as_image(DRAWN.repeat(zoom, 0).repeat(zoom, 1), 0.5 / zoom)
    assert np.array_equal(align_to(overlay, IMAGE, "labels"), DRAWN)
    assert np.array_equal(align_to(overlay, IMAGE.isel(y=slice(None, None, -1)), "labels"), DRAWN)


def test_an_image_with_no_origin_takes_a_placed_drawing_of_its_size():
    assert np.array_equal(align_to(drawn(), qpat.as_image(IMAGE.values, 0.5), "labels"), DRAWN)


@pytest.mark.parametrize(
    "overlay", [qpat.as_image(DRAWN[:, 1:], 0.5), qpat.as_image(DRAWN, 0.4)], ids=["crop", "pixel"]
)
@pytest.mark.parametrize("image", [IMAGE, IMAGE.assign_coords(corner_coords(GRID.shape, 0.5, 0.5))])
def test_a_drawing_with_no_origin_and_another_size_is_refused(overlay, image):
    with pytest.raises(qpat.InputError, match="does not state where it lies"):
        align_to(overlay, image, "labels")


def test_a_crop_in_python_keeps_its_place_in_the_whole():
    image = qpat.as_image(IMAGE.values, 0.5)[1:, 6:]
    assert np.array_equal(align_to(qpat.as_image(DRAWN, 0.5), image, "labels"), DRAWN[1:, 6:])


def test_coordinates_that_the_user_moved_are_stated():
    overlay = qpat.as_image(DRAWN, 0.5)
    moved = overlay.assign_coords(x=overlay.x - 3.5, y=overlay.y + 5)
    assert np.array_equal(align_to(moved, IMAGE, "labels"), np.roll(DRAWN, -1, 1))


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".mat"])
def test_our_files_remember_whether_the_origin_was_stated(suffix, tmp_path):
    for image, default in ((qpat.as_image(DRAWN, 0.5), True), (drawn(), False)):
        qpat.write_images(image, tmp_path / f"a{suffix}")
        assert has_default_origin(qpat.read_images(tmp_path / f"a{suffix}").image) == default


def test_wavelengths_go_by_coordinate():
    truth = xr.concat([IMAGE + 9, IMAGE + 8, IMAGE + 7], "wavelength")
    truth = truth.assign_coords(wavelength=[900, 800, 700])
    assert align_to(truth, STACK, "truth", spectral=True)[0, :, 0, 0].tolist() == [7, 8]
    assert align_to(truth, STACK[0, 1], "truth", spectral=True)[0, 0] == 8
    for partial in (truth[:2], truth[1]):
        with pytest.raises(qpat.InputError, match="also has 700 nm"):
            align_to(partial, STACK, "truth", spectral=True)


def test_a_drawing_at_one_wavelength_serves_all():
    assert (align_to(drawn(wavelength=850), STACK, "labels") == DRAWN).all()


def test_frames_go_by_their_numbers():
    labels = xr.concat([drawn() * n for n in (3, 1, 2)], "frame").assign_coords(frame=[2, 0, 1])
    assert align_to(labels, STACK, "labels").max((1, 2, 3)).tolist() == [4, 8, 12]
    assert align_to(labels, STACK[2], "labels").max() == 12
    with pytest.raises(qpat.InputError, match="nothing for frame 1"):
        align_to(labels[:2], STACK, "labels")
    with pytest.raises(qpat.InputError, match="other positions"):
        align_to(labels.assign_coords(position=("frame", [1, 2, 3])), STACK, "labels")


def test_a_drawing_of_one_slice_stays_on_that_slice():
    assert align_to(drawn(position=10), STACK, "labels").max((1, 2, 3)).tolist() == [4, 4, 0]
    with pytest.raises(qpat.InputError, match="slice at 11 mm"):
        align_to(drawn(position=11), STACK, "labels")


def test_one_slice_on_a_long_stack_is_kept_small_and_is_checked(monkeypatch):
    def stack(frames):
        values = np.broadcast_to(0.0, (frames, *GRID.shape))
        coords = {**IMAGE.coords, "position": ("frame", np.arange(frames))}
        return xr.DataArray(values, coords, ("frame", "y", "x"))

    placed = align_to(drawn(position=10), stack(30_000), "labels")
    assert (placed.itemsize, placed.sum(), placed[10].sum()) == (1, DRAWN.sum(), DRAWN.sum())
    monkeypatch.setattr("napari_qpat.runtime.limits.available_memory", lambda: 10**6)
    with pytest.raises(qpat.InputError, match="on every frame needs"):
        align_to(drawn(position=10), stack(1_000_000), "truth", fill=np.nan)


def test_a_bare_stack_that_fits_frames_and_wavelengths_alike_is_refused():
    with pytest.raises(qpat.InputError, match="frames or its wavelengths"):
        align_to(np.stack([DRAWN, DRAWN]), STACK[:2], "labels")


def test_a_region_that_misses_the_image_is_named():
    labels = drawn().copy()
    labels[6, 0] = 1
    with pytest.warns(qpat.InputWarning, match="region 4 lies outside"):
        assert align_to(labels, IMAGE[:, :6], "labels").max() == 1


def test_beyond_its_edges_a_truth_is_unknown():
    placed = align_to(drawn()[:, 6:], IMAGE, "truth", fill=np.nan)
    assert np.isnan(placed[:, :6]).all()
    assert np.array_equal(placed[:, 6:], DRAWN[:, 6:])


def test_a_drawing_with_no_origin_keeps_its_place_through_a_flip_or_a_crop():
    overlay = qpat.as_image(DRAWN, 0.5)
    assert np.array_equal(align_to(overlay[::-1, 5:], IMAGE, "labels"), DRAWN)
    with pytest.raises(qpat.InputError, match="cannot be lined up"):
        align_to(overlay[:, 2:], IMAGE[:, :-2], "labels")


def test_a_plain_stack_on_one_frame_goes_by_wavelength():
    overlay = qpat.as_image(np.stack([DRAWN, 2 * DRAWN]), 0.5)
    assert align_to(overlay, STACK[0], "labels").max((1, 2)).tolist() == [4, 8]
