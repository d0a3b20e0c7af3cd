import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance, with_provenance
from napari_qpat.data.provenance import EstimationStep, Provenance
from napari_qpat.measure.comparison import absolute_error, spread_over_repeats


@pytest.fixture
def estimate():
    image = qpat.as_image([[[1.0, 2.0]], [[3.0, 4.0]]], 0.1, "structure")
    return with_provenance(image, Provenance(steps=(EstimationStep(name="infer", model="m"),)))


def assert_is_its_own_step(image, name):
    assert [step.name for step in read_provenance(image).steps] == ["infer", name]
    with pytest.raises(qpat.InputError, match=f"comes from {name}"):
        qpat.recipe_of(image)


def test_an_error_compares_shapes_and_does_not_pass_for_the_estimate(estimate):
    error = absolute_error(estimate, qpat.as_image([[5.0, 10.0]], 0.1))
    assert error.values.ravel().tolist() == [0.25, 0.5, 0.25, 0]
    assert_is_its_own_step(error, "absolute_error")


def test_a_spread_is_the_sample_std_and_does_not_pass_for_the_estimate(estimate):
    spread = spread_over_repeats(estimate)
    assert np.allclose(spread, np.sqrt(2))
    assert_is_its_own_step(spread, "spread_over_repeats")
