"""Figures and movies, judged by the pixels and the text of the files."""

import re
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from PIL import Image, ImageSequence

import napari_qpat as qpat
from napari_qpat.data.tissues import tissue_attrs
from napari_qpat.reporting.pictures.still import draw_still
from napari_qpat.reporting.pictures.tiles import as_shown
from napari_qpat.settings.figures import FigureSettings

RED = "#ff0000"


def square(spacing_mm, shape, quantity="absorption", value=0.1):
    """Zeros, but for a square from x = 6 to 10 mm and y = 2 to 6 mm."""
    image = qpat.as_image(np.zeros(shape), spacing_mm, quantity)
    return image.copy(
        data=value * (abs(image.y - 4) < 2).values[:, None] * (abs(image.x - 8) < 2).values
    )


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB")) / 255


def where(picture, colour, tolerance=0.03):
    return abs(picture - to_rgb(colour)).max(-1) < tolerance


def box(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), columns.max() + 1, rows.min(), rows.max() + 1])


def texts(path):
    found = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(one.itertext()) for one in found]


def test_all_pictures_are_on_one_scale_and_the_scale_bar_is_true(tmp_path):
    images = [square(0.1, (200, 200)), square(0.5, (16, 24))]
    qpat.write_figure(images, tmp_path / "a.png", limits=(0, 0.2), colormap="brg", dpi=254)
    picture = pixels(tmp_path / "a.png")
    assert picture.shape[1] == 850  # 85 mm
    above_bar = picture[:470]
    squares = [box(where(half, RED)) for half in np.split(above_bar[:350], 2, axis=1)]
    sides = np.diff(squares)[:, [0, 2]]
    assert np.ptp(sides) <= 1
    black = where(above_bar[300:, :425], "black", 0.1)
    lengths = black.sum(1)
    assert lengths[lengths < 200].max() == pytest.approx(5 / 4 * sides.mean(), abs=3)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_outlines_and_ultrasound_lie_where_their_coordinates_say(tmp_path, order):
    image = square(0.1, (120, 160)).assign_coords(
        y=lambda one: one.y.values, x=lambda one: one.x.values
    )
    drawn = square(0.5, (24, 32), "labels", 1).astype(int)
    drawn = drawn.assign_coords(y=drawn.y.values, x=drawn.x.values)
    drawn.attrs |= tissue_attrs({1: qpat.Tissue(colour="#ffff00")})
    look = {"limits": (0, 0.2), "colormap": "brg", "dpi": 300}
    qpat.write_figure(image[order, order], tmp_path / "a.png", drawn, **look)
    picture = pixels(tmp_path / "a.png")[:780]
    filled = box(where(picture, RED))
    assert abs(box(where(picture, "yellow")) - filled).max() <= 4
    assert filled[:2].mean() == pytest.approx(picture.shape[1] / 2, abs=3)
    assert filled[3] < 450  # above the middle, as y grows downward

    echo = image.assign_attrs(quantity="ultrasound", units="a.u.")
    both = xr.Dataset(
        {"so2": xr.full_like(image, np.nan).assign_attrs(quantity="saturation"), "ultrasound": echo}
    )
    qpat.write_figure(both.isel(y=order), tmp_path / "b.png", dpi=300)
    bright = where(pixels(tmp_path / "b.png")[100:500, 100:900], "white")
    assert abs(box(bright) + 100 - filled).max() <= 4


def test_a_crop_keeps_its_outlines_in_place():
    mua = square(0.5, (24, 32))
    settings = FigureSettings(x_mm="5, 12", y_mm=(1, 8))
    axes = draw_still(as_shown(mua, mua.values > 0), settings).axes[0]
    assert (axes.get_xlim(), axes.get_ylim()) == ((5, 12), (8, 1))
    (outlines,) = axes.collections
    corners = (outlines.get_transform() - axes.transData).transform(outlines.get_segments()[0])
    assert np.allclose([corners.min(0), corners.max(0)], [[6, 2], [10, 6]])
    with pytest.raises(qpat.InputError, match="make x_mm hold some of that"):
        bars(mua, x_mm=(40, 50))


def bars(images, **settings):
    figure = draw_still(as_shown(images, None), FigureSettings(**settings))
    return [(axes.get_xlabel(), axes.get_xlim()) for axes in figure.axes if axes.get_xlabel()]


def test_a_colour_bar_holds_one_quantity_in_one_unit():
    mua, so2 = square(0.5, (24, 32)), square(0.5, (24, 32), "saturation")
    assert bars([mua, 3 * mua]) == [("µa (1/mm)", pytest.approx((0, 0.3)))]
    assert len(bars([mua, 3 * mua], shared_colours=False)) == 2
    per_cm = (10 * mua).assign_attrs(units="1/cm")
    assert [name for name, _ in bars([mua, so2, per_cm])] == ["µa (1/mm)", "sO₂", "µa (1/cm)"]
    amounts = [
        square(0.5, (24, 32), "concentration").assign_attrs(long_name=one) for one in ("hb", "icg")
    ]
    assert [name for name, _ in bars(amounts)] == ["Hb (a.u.)", "ICG (a.u.)"]
    assert len(bars([mua.drop_attrs(deep=False)] * 2)) == 2
    with pytest.raises(qpat.InputError, match="different quantities"):
        bars([mua, so2], limits=(0, 1))


def test_a_plane_and_a_volume_of_pressure_have_a_colour_bar_each(rng):
    edges = (-1, 1)
    rf = rng.normal(size=(32, 400))
    ring = qpat.Scan(rf, qpat.Probe.arc(32, radius_mm=10), 20, polarity=1)
    bowl = qpat.Scan(rf, qpat.Probe.bowl(32, radius_mm=10), 20, polarity=1)
    plane = qpat.das(ring, qpat.Grid(edges, edges, 0.25))
    volume = qpat.das(bowl, qpat.Grid(edges, edges, 0.25, z_mm=edges))
    assert len(bars([plane, plane])) == 1
    assert len(bars([plane, volume])) == 2


def test_the_scale_bar_lies_on_a_picture_that_is_wide_enough():
    images = [square(0.5, (24, 8)), square(0.5, (24, 32))]
    narrow, wide = draw_still(as_shown(images, None), FigureSettings()).axes[:2]
    assert (len(narrow.artists), len(wide.artists)) == (0, 1)


@pytest.mark.parametrize("colormap", ["inferno", "gray", "coolwarm", "RdBu_r"])
def test_a_withheld_pixel_has_a_colour_that_no_value_has(tmp_path, colormap):
    mua = square(0.5, (24, 32), value=5) + 0.02
    qpat.write_figure(
        xr.Dataset({"estimate": mua, "reliable": mua < 1}),
        tmp_path / "a.png",
        colormap=colormap,
        dpi=100,
    )
    withheld = pixels(tmp_path / "a.png")[100, 167]
    colours = colormaps[colormap](np.linspace(0, 1, 256))[:, :3]
    assert np.linalg.norm(colours - withheld, axis=1).min() > 0.1
    assert bars(xr.Dataset({"estimate": mua, "reliable": mua < 1}))[0][1] == pytest.approx(
        (0, 0.02)
    )


def test_text_stays_text_and_names_stay_as_typed(tmp_path):
    name, mua = r"$\frac{a}$ & <b>", square(0.5, (24, 32))
    drawn = square(0.5, (24, 32), "labels", 1).assign_attrs(
        tissue_attrs({1: qpat.Tissue(name="_$x^$")})
    )
    for suffix in ("svg", "pdf"):
        qpat.write_figure(
            {name: mua.assign_coords(wavelength=800)}, tmp_path / f"a.{suffix}", drawn, width_mm=127
        )
    assert {name, "_$x^$", "800 nm", "µa (1/mm)", "2 mm"} <= set(texts(tmp_path / "a.svg"))
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(360)


def test_a_volume_is_three_projections(tmp_path):
    volume = qpat.stack_slices(
        xr.concat([square(0.5, (24, 32), "pressure")] * 3, "frame"), step_mm=1
    )
    qpat.write_figure(volume, tmp_path / "a.svg", labels=volume.values > 0)
    assert {f"maximum along {axis}" for axis in "zyx"} <= set(texts(tmp_path / "a.svg"))


def ramp(times):
    values = np.linspace(0, 1, len(times))[:, None, None] * np.ones((20, 20))
    return qpat.as_image(values, 0.5, "saturation").assign_coords(time=("frame", times))


def test_frames_are_chosen_and_named(tmp_path):
    qpat.write_figure(ramp([0, 1.5, 60]), tmp_path / "a.svg", frames="0, 2")
    assert {"0.0 s", "60.0 s"} <= set(texts(tmp_path / "a.svg"))
    for settings, message in (
        ({"frames": "3"}, "no frame 3"),
        ({"wavelengths_nm": "700"}, "leave wavelengths_nm out"),
    ):
        with pytest.raises(qpat.InputError, match=message):
            qpat.write_figure(ramp([0, 1, 2]), tmp_path / "b.svg", **settings)
    with pytest.raises(qpat.InputError, match="states no pixel size"):
        qpat.write_figure(ramp([0, 1]).drop_vars(["x", "y"]), tmp_path / "b.svg")
    assert not (tmp_path / "b.svg").exists()


@pytest.mark.parametrize(
    "times",
    [
        [0, 0.02, 0.04],
        np.array([0, 20, 40], "m8[ms]"),
        np.datetime64("2026-01-01") + np.array([0, 20, 40], "m8[ms]"),
    ],
)
def test_quick_frames_have_times_that_differ_and_dates_count_from_the_first(tmp_path, times):
    qpat.write_figure(ramp(times), tmp_path / "a.svg", frames="0, 1, 2")
    assert {"0.00 s", "0.02 s", "0.04 s"} <= set(texts(tmp_path / "a.svg"))


def test_no_value_has_one_colour_in_a_whole_figure(tmp_path):
    images = [square(0.5, (24, 32), name) for name in ("pressure", "saturation", "change", "delay")]
    qpat.write_figure([one.where(one.x > 2) for one in images], tmp_path / "a.svg")
    assert texts(tmp_path / "a.svg").count("no value") == 1


def played(path):
    """The grey in the middle of a movie, and for how many seconds each stays."""
    if path.suffix == ".gif":
        frames = ImageSequence.Iterator(Image.open(path))
        steps = [
            (np.asarray(one.convert("RGB"))[250, 250, 0], one.info["duration"] / 1000)
            for one in frames
        ]
    else:
        with av.open(str(path)) as file:
            tick = 1 / float(file.streams.video[0].average_rate)
            steps = [
                (one.to_ndarray(format="rgb24")[250, 250, 0], tick) for one in file.decode(video=0)
            ]
    seconds = {}
    for grey, duration in steps:
        level = round(grey / 255 * 12) / 12
        seconds[level] = seconds.get(level, 0) + duration
    return seconds


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_uneven_times_play_unevenly_on_one_range_of_colours(tmp_path, name):
    qpat.write_movie(ramp([0, 10, 20, 90]), tmp_path / name, colormap="gray", duration_s=2)
    seconds = played(tmp_path / name)
    assert list(seconds) == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert list(seconds.values()) == pytest.approx([0.2, 0.2, 1.4, 0.2])


def test_a_movie_keeps_to_one_position_unless_it_goes_through_them(tmp_path):
    stack = ramp([0, 1, 2, 3]).assign_coords(position=("frame", [5, 6, 5, 6]))
    for settings, levels in (
        ({}, [0, 2]),
        ({"frame": 1}, [1, 3]),
        ({"through": "position"}, [0, 1]),
    ):
        qpat.write_movie(stack, tmp_path / "a.gif", colormap="gray", **settings)
        assert list(played(tmp_path / "a.gif")) == pytest.approx(np.divide(levels, 3))
    qpat.write_movie(qpat.stack_slices(stack[:2]), tmp_path / "a.gif", colormap="gray")
    assert list(played(tmp_path / "a.gif")) == pytest.approx([0, 1 / 3])


def test_frames_that_a_movie_skips_are_counted(tmp_path):
    with pytest.warns(qpat.InputWarning, match="3 of 4 frames pass too quickly"):
        qpat.write_movie(ramp([0, 0.1, 0.2, 100]), tmp_path / "a.gif", duration_s=1)


def test_what_makes_no_movie_is_refused(tmp_path):
    with pytest.raises(qpat.InputError, match="only one time, position or wavelength"):
        qpat.write_movie(square(0.5, (24, 32)), tmp_path / "a.mp4")
    with pytest.raises(qpat.InputError, match="different frames"):
        qpat.write_movie([ramp([0, 1]), ramp([0, 2])], tmp_path / "a.mp4")
    assert not list(tmp_path.iterdir())
