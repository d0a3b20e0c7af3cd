import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance
from napari_qpat.io.images.photos import read_photo
from napari_qpat.registration.ink import extract_ink
from napari_qpat.registration.match import Photograph
from napari_qpat.simulation import vessels
from napari_qpat.simulation.leaf import PHOTO_SPACING_MM, leaf_sample

CORNERS = np.array([[5.5, -2.5, 1], [5.5, 2.5, 1], [10.5, -2.5, 1], [10.5, 2.5, 1]]).T


@pytest.fixture(scope="module")
def leaf():
    return leaf_sample(3)


def worst_mm(match, true):
    return np.linalg.norm(match.matrix @ np.linalg.solve(true, CORNERS) - CORNERS, axis=0).max()


@pytest.mark.parametrize(
    ("output", "invert", "guess"), [("envelope", False, 0.8), ("modulated", True, 1.24)]
)
def test_a_mirrored_colour_photograph_is_placed(output, invert, guess, leaf, tmp_path):
    photo = qpat.as_image(255 - leaf.photo if invert else leaf.photo, guess * PHOTO_SPACING_MM)
    match = qpat.register(photo, qpat.das(leaf.scan, leaf.grid, output))
    assert match.matched
    assert worst_mm(match, leaf.matrix) < 0.03
    match.save(tmp_path / "match.json")
    assert np.array_equal(qpat.Match.load(tmp_path / "match.json").matrix, match.matrix)


def test_unrelated_and_blank_pictures_are_no_match(leaf):
    image = qpat.das(leaf.scan, leaf.grid, "envelope")
    for photo in (leaf_sample(4).photo, np.full((300, 300), 200)):
        assert not qpat.register(qpat.as_image(photo, PHOTO_SPACING_MM), image).matched


def test_rough_clicks_are_refined_and_a_line_of_them_is_refused(leaf, rng):
    photo, image = (
        qpat.as_image(leaf.photo, PHOTO_SPACING_MM),
        qpat.das(leaf.scan, leaf.grid, "envelope"),
    )
    clicks = np.linalg.solve(leaf.matrix, CORNERS)[:2].T + rng.normal(0, 5, (4, 2))
    assert worst_mm(qpat.register(photo, image, points=(clicks, CORNERS[:2].T)), leaf.matrix) < 0.03
    with pytest.raises(qpat.InputError, match="one line"):
        qpat.register(photo, image, points=([[0, 0], [1, 1], [2, 2]], CORNERS[:2, :3].T))


@pytest.mark.parametrize("near", [None, (700, 400)])
def test_a_blurred_patch_is_found_in_a_whole_leaf_with_the_right_sign(near, rng):
    whole = ndimage.gaussian_filter(vessels.net(rng, (900, 700), 30, 3), 3)
    patch = qpat.as_image(whole[605:733, 303:431], 0.04)
    match = qpat.register(qpat.as_image(whole, 0.04), patch, near=near)
    assert (match.matrix @ [669, 367, 1])[:2] / 0.04 == pytest.approx([64.5, 64.5], abs=0.5)


def test_ink_is_evenly_lit_with_a_zero_background_and_keeps_greys():
    ink = np.zeros((400, 600))
    ink[:, 50::100], ink[:, 100::100] = 1, 0.5
    found = extract_ink(
        np.linspace(100, 240, 600) * (1 - 0.8 * ndimage.maximum_filter(ink, 5)), 0.02
    )
    assert found[200, [150, 450, 200, 500, 225]] == pytest.approx([1, 1, 0.5, 0.5, 0], abs=0.06)


def test_exif_rotation_is_applied(tmp_path):
    picture, exif = np.zeros((20, 40, 3), np.uint8), Image.Exif()
    picture[:10, :10], exif[0x0112] = 255, 6  # to be turned a quarter clockwise
    Image.fromarray(picture).save(tmp_path / "a.jpg", exif=exif)
    assert np.array_equal(read_photo(tmp_path / "a.jpg") > 128, np.rot90(picture, -1) > 128)


def test_a_registered_photograph_is_the_truth_and_says_where_it_came_from(leaf):
    photo = Photograph.from_image(qpat.as_image(leaf.photo, PHOTO_SPACING_MM))
    truth = photo.warp_to(qpat.das(leaf.scan, leaf.grid), qpat.Match(leaf.matrix, 0.9))
    assert np.corrcoef(truth.values.ravel(), leaf.truth.values.ravel())[0, 1] > 0.95
    (step,) = read_provenance(truth).steps
    assert (step.name, step.settings["matrix"]) == ("register", leaf.matrix.tolist())


def test_a_hint_that_points_would_override_is_refused(leaf):
    with pytest.raises(qpat.InputError, match="give one of them"):
        qpat.register(leaf.truth, leaf.truth, points=(CORNERS[:2].T,) * 2, near=(5, 5))
