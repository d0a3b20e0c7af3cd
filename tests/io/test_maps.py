"""Images and truths from other programs."""

import json

import foreign
import h5py
import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile
import xarray as xr
from truths import centroid

import napari_qpat as qpat
from napari_qpat.data.tissues import attached_tissues
from napari_qpat.io.containers import stored

VOLUME = np.arange(5 * 7 * 3, dtype="f4").reshape(5, 7, 3)
LABELS = np.kron([[0, 1], [2, 7]], np.ones((10, 12))).astype("u1")


def only(path):
    (image,) = qpat.read_images(path).values()
    return image


def test_simpa_volumes_are_cut_at_the_probe_and_put_in_mm(tmp_path):
    mua = np.zeros((40, 4, 30))
    mua[26, 2, 24] = 5  # 3.25 mm beside the device and 10.25 mm below it
    maps = {"mua/700": mua, "mus/700": 100 + 0 * mua, "g/700": 0.9 + 0 * mua, "seg": mua - 1}
    more = {f"simulations/simulation_properties/{name}": v for name, v in maps.items()}
    images = qpat.read_images(foreign.simpa(tmp_path / "a.hdf5", more=more))
    assert centroid(images.mua) == pytest.approx([3.25, 10.25])
    assert (images.mua.max(), images.musp.max()) == pytest.approx((0.5, 1))
    assert (images.seg.quantity, np.unique(images.seg).tolist()) == ("labels", [4, 255])


def test_simpas_real_rods_lie_under_their_signals(shared_data):
    images = qpat.read_images(shared_data / "ipasc-simpa" / "CompletePipelineExample_4711.hdf5")
    rod = images.mua.sel(x=slice(6, 9), y=slice(13, 17))
    assert centroid(rod) == pytest.approx([7.5, 15], abs=0.06)
    assert float(rod.max()) == pytest.approx(0.1)
    # 50 mJ, and 1 J/mm³ is 1e9 Pa.
    expected = images.gamma * images.mua * images.fluence * 0.05 * 1e9
    assert float(images.initial_pressure.sum() / expected.sum()) == pytest.approx(1, rel=0.01)


def test_patatos_real_images_keep_their_place(shared_data):
    images = qpat.read_images(shared_data / "patato" / "test_data.hdf5")
    image = images["recons Reference Backprojection 1"].sel(wavelength=700)[0]
    peak = image[image.argmax(("y", "x"))]
    assert (peak.x, peak.y) == pytest.approx((6.5, 4.5), abs=0.1)
    assert images["so2 Reference Backprojection 0"].quantity == "saturation"


def test_patatos_regions_are_named_labels_on_their_own_frames(tmp_path):
    square = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * 1e-3
    items = {
        "wavelengths": [700],
        "Z-POS": [[5.0], [6.0]],
        "recons/BP/0": np.ones((2, 1, 1, 51, 101)),
    }
    items |= {"rois/body_/0": 4.05 * square, "rois/a kidney_left/0": 1.05 * square + [3e-3, -2e-3]}
    with h5py.File(foreign.write_hdf5(tmp_path / "a.hdf5", items), "r+") as file:
        for axis, width in (("X", 0.02), ("Y", 0.01)):
            file["recons/BP/0"].attrs[f"RECONSTRUCTION_FIELD_OF_VIEW_{axis}"] = width
        file["rois/body_/0"].attrs["z"] = file["rois/a kidney_left/0"].attrs["z"] = 6.0
    rois = qpat.read_images(tmp_path / "a.hdf5").rois
    assert {n: t.name for n, t in attached_tissues(rois).items()} == {1: "a kidney_left", 2: "body"}
    assert (rois.quantity, int(rois[0].max()), int((rois[1] > 0).sum())) == ("labels", 0, 41**2)
    assert centroid(rois[1] == 1) == pytest.approx([3, -2])


def test_the_eapnet_authors_files_name_their_quantities(shared_data):
    images = qpat.read_images(shared_data / "eapnet" / "Va.mat", 0.1)
    assert {image.quantity for image in images.values()} == {"pressure", "absorption", "labels"}
    assert images.ua_data.shape == (2, 128, 64)
    assert images.ua_data[..., :3].min() >= 1  # the epidermis


@pytest.mark.parametrize("order", ["c", None])
def test_mcx_rates_are_summed_over_their_gates(order, tmp_path):
    gates = np.stack([VOLUME, 2 * VOLUME], axis=3) / 2e-9
    image = only(foreign.jnifti(tmp_path / "run.jnii", gates, order))
    assert image.values == pytest.approx(3 * VOLUME.T)
    assert (image.quantity, image.x[1], image.z[2]) == ("fluence", pytest.approx(0.3), 0.5)


def test_raw_mcx_output_needs_its_input(tmp_path):
    (tmp_path / "run.mc2").write_bytes(VOLUME[:, :1].tobytes("F"))
    with pytest.raises(qpat.InputError, match=r"run\.json"):
        qpat.read_images(tmp_path / "run.mc2")
    setup = {"Session": {"OutputType": "F"}, "Forward": {"T0": 0, "T1": 5e-9, "Dt": 5e-9}}
    setup["Domain"] = {"Dim": [5, 1, 3], "LengthUnit": 0.5}
    (tmp_path / "run.json").write_text(json.dumps(setup))
    image = only(tmp_path / "run.mc2")
    assert np.array_equal(image, VOLUME[:, 0].T)
    assert image.y.values.tolist() == [0.25, 0.75, 1.25]


@pytest.mark.parametrize("name", ["a.nii", "A.NII.GZ"])
def test_nifti_is_placed_only_if_it_states_its_unit(name, tmp_path):
    affine = np.array([[50, 0, 0, -1000], [0, 80, 0, 0], [0, 0, 500, 0], [0, 0, 0, 1]])
    volume = nibabel.Nifti1Image(VOLUME, affine)
    nibabel.save(volume, tmp_path / name)
    assert "x" not in only(tmp_path / name).coords
    volume.header.set_xyzt_units("micron")
    nibabel.save(volume, tmp_path / name)
    image = only(tmp_path / name)
    assert np.array_equal(image, VOLUME.T)
    assert (image.x[1], image.y[1]) == pytest.approx((-0.95, 0.08))


def test_labels_are_known_by_name_or_by_look(rng, tmp_path):
    indexed = PIL.Image.fromarray(LABELS)
    indexed.putpalette(rng.integers(0, 255, 24).tolist())
    indexed.save(tmp_path / "indexed.png")
    PIL.Image.fromarray(LABELS).save(tmp_path / "grey.png")
    tifffile.imwrite(tmp_path / "drawn.tif", LABELS.astype("u2"))
    foreign.write_mat(tmp_path / "double.mat", {"seg": 1.0 * LABELS})
    for path in tmp_path.iterdir():
        assert only(path).quantity == "labels"
        assert np.array_equal(only(path), LABELS)
    PIL.Image.fromarray(rng.integers(0, 9, (20, 24), "u1")).save(tmp_path / "noise.png")
    np.save(tmp_path / "tissue_mua.npy", 0.01 * LABELS)
    for name in ("noise.png", "tissue_mua.npy"):
        assert "quantity" not in only(tmp_path / name).attrs


def test_a_large_stack_stays_on_disk(monkeypatch, rng, tmp_path):
    monkeypatch.setattr(stored, "READ_AT_ONCE", 0)
    values = rng.random((80, 80, 3))
    image = only(foreign.write_mat(tmp_path / "a.mat", {"p": values}, "7.3"))
    assert image.chunks[0] == (1, 1, 1)
    assert np.array_equal(image[2], values[..., 2])


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".mat"])
def test_nothing_that_names_a_patient_reaches_an_export(suffix, tmp_path):
    image = xr.DataArray(VOLUME[0], {"patient": "Secret"}, ("y", "x"), "mua")
    theirs = image.assign_attrs(operator="Secret", units="1/cm").to_dataset()
    theirs.assign_attrs(site="Secret").to_netcdf(tmp_path / "theirs.nc", engine="h5netcdf")
    qpat.write_images(qpat.read_images(tmp_path / "theirs.nc"), tmp_path / f"ours{suffix}")
    back = qpat.read_images(tmp_path / f"ours{suffix}")
    assert "Secret" not in str(back.to_dict())
    assert back.mua.values == pytest.approx(VOLUME[0] / 10)
