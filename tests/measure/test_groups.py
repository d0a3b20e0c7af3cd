"""Comparisons, against scipy on means that the tests take themselves."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from scipy import stats

import napari_qpat as qpat
from napari_qpat.measure.groups import compare, holm
from napari_qpat.reporting.comparisons import statistics_text

LEVELS = {"sham": [0.61, 0.66, 0.58, 0.63], "drug": [0.50, 0.57, 0.48]}
WELCH = stats.ttest_ind(LEVELS["drug"], LEVELS["sham"], equal_var=False)
CHANGES = {"sham": [0.01, -0.02, 0.0, 0.015], "drug": [0.11, 0.08, 0.13]}


@pytest.fixture
def table():
    """Each animal has another number of frames, which scatter evenly about its level."""
    return pd.DataFrame(
        {"group": group, "animal": f"{group}{n}", "label": 1, "frame": frame, "so2": level + noise}
        for group, levels in LEVELS.items()
        for n, level in enumerate(levels)
        for frame, noise in enumerate(np.linspace(-0.02, 0.02, 2 + 3 * n))
    )


@pytest.fixture
def visits(table):
    """The later visit comes first, and its rows in another order."""
    change = [CHANGES[one[:4]][int(one[4])] for one in table["animal"]]
    later = table.assign(visit="day14", so2=table["so2"] + change)
    later = later.sort_values(["group", "animal"], ascending=False)
    return pd.concat([later, table.assign(visit="day7")])


def only(rows):
    (row,) = rows.to_dict("records")
    return row


def assert_is_welch(row):
    assert row["difference"] == pytest.approx(np.mean(LEVELS["drug"]) - np.mean(LEVELS["sham"]))
    assert row["p_value"] == pytest.approx(WELCH.pvalue)


def test_the_animal_is_the_unit(table):
    row = only(qpat.compare_groups(table, "so2", confidence=0.9))
    assert_is_welch(row)
    assert (row["first"], row["second"], row["n_first"], row["n_second"]) == ("sham", "drug", 4, 3)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(WELCH.confidence_interval(0.9))
    assert row["p_adjusted"] == row["p_value"]
    assert only(qpat.compare_groups(table, "so2", groups="drug, sham"))["difference"] > 0


def test_holm_on_a_case_worked_by_hand():
    adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6, 0.7]))
    np.testing.assert_allclose(adjusted, [0.12, np.nan, 0.05, 0.12, 1, 1])


def test_wavelengths_are_apart_and_so2_is_one_comparison(table):
    spectral = pd.concat(
        table.assign(wavelength_nm=nm, mean=table["so2"] * nm, unit="1/mm") for nm in (700.0, 850.0)
    )
    spectral.loc[spectral["animal"] == "drug0", "wavelength_nm"] += 0.1
    row = only(qpat.compare_groups(spectral, "so2"))
    assert_is_welch(row)
    assert (row["p_adjusted"], row["unit"]) == (row["p_value"], "")
    rows = qpat.compare_groups(spectral, "mean")
    assert (rows["difference"] / row["difference"]).tolist() == pytest.approx([700, 850])
    assert rows["p_adjusted"].tolist() == pytest.approx([2 * WELCH.pvalue] * 2)
    assert only(qpat.compare_groups(spectral, "mean", where="wavelength_nm=850"))["n_second"] == 3

    lacks_one = spectral[(spectral["animal"] != "sham3") | (spectral["wavelength_nm"] == 700)]
    with pytest.warns(qpat.InputWarning, match="lack sham3"):
        pooled = only(qpat.compare_groups(lacks_one, "mean", average="wavelength_nm"))
    assert pooled["mean_first"] == pytest.approx(775 * np.mean(LEVELS["sham"][:3]))


def test_groups_at_different_wavelengths_are_not_compared(table):
    table["wavelength_nm"] = np.where(table["group"] == "sham", 700.0, 850.0)
    with pytest.raises(qpat.InputError, match="Nothing can be tested"):
        qpat.compare_groups(table, "so2")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        *(("position_mm", (5.0, 6.0)), ("gas", ("air", "O2")), ("day", (0, 7))),
        *(("dose", (0.5, 1.5)), ("o2_fraction", (0.21, 1.0)), ("hbo", ("off", "on"))),
        *(("slice_mm", (1.0, 3.0)), ("depth_mm", (2, 6)), ("baseline", (True, False))),
        *(("gas_change", ("before", "after")), ("hbo2", ("off", "on")), ("duration_s", (30, 60))),
    ],
)
def test_rows_that_differ_are_not_averaged_unasked(table, column, values):
    first = table.assign(**{column: values[0]}, so2=table["so2"] - 0.1)
    second = table.assign(**{column: values[1]}, so2=table["so2"] + 0.1)
    both = pd.concat([first, first.assign(frame=first["frame"] + 20), second])
    with pytest.raises(qpat.InputError, match=f"differ in {column}"):
        qpat.compare_groups(both, "so2")
    row = only(qpat.compare_groups(both, "so2", average=column))
    assert row["mean_first"] == pytest.approx(np.mean(LEVELS["sham"]))
    assert qpat.compare_groups(both, "so2", by=column)[column].tolist() == list(values)


def test_two_scans_of_an_animal_are_not_averaged_unasked(table):
    both = pd.concat(table.assign(scan=table["animal"] + day) for day in ("_mon", "_tue"))
    with pytest.raises(qpat.InputError, match=r"sham0 differ in scan \(sham0_mon, sham0_tue\)"):
        qpat.compare_groups(both, "so2")
    assert_is_welch(only(qpat.compare_groups(both, "so2", average="scan")))


def test_other_measurements_and_a_stage_that_jitters_set_no_rows_apart(table, rng):
    table = table.assign(icg=rng.random(len(table)), position_mm=rng.uniform(5, 5.01, len(table)))
    assert_is_welch(only(qpat.compare_groups(table, "so2")))


def test_quantities_are_not_mixed(table):
    mixed = table.assign(mean=table["so2"], unit=np.where(table["group"] == "sham", "a.u.", "1/mm"))
    with pytest.raises(qpat.InputError, match="mixes the units"):
        qpat.compare_groups(mixed, "mean")
    layers = pd.concat(table.assign(layer=name) for name in ("das", "fista"))
    assert qpat.compare_groups(layers, "so2")["layer"].tolist() == ["das", "fista"]


@pytest.mark.parametrize(
    "fault",
    [
        {"so2": np.nan},
        {"so2": np.inf},
        {"spoiled": True},
        {"reliable": False},
        {"review": True, "match": 0.3},
        {"reliable_share": 0.3},
    ],
)
def test_bad_rows_are_left_out(table, fault):
    bad = table[table["frame"] == 0].assign(frame=99, so2=0.0).assign(**fault)
    assert_is_welch(only(qpat.compare_groups(pd.concat([table, bad]), "so2")))


def test_a_volume_and_a_fits_so2_need_no_reliable_pixels(table):
    table = table.assign(reliable_share=0.0, volume_mm3=table["so2"], unit="1/mm")
    row = only(qpat.compare_groups(table, "volume_mm3"))
    assert_is_welch(row)
    assert row["unit"] == "mm³"
    assert_is_welch(only(qpat.compare_groups(table.assign(so2_uncorrected=0.5), "so2")))
    with pytest.raises(qpat.InputError, match=r"sham has no animal .* under 50% of reliable"):
        qpat.compare_groups(table, "so2")


def test_a_caution_on_a_row_reaches_the_comparison(table):
    table["note"] = table["animal"].map({"drug1": "The signals hardly fix it."})
    with pytest.warns(qpat.InputWarning, match="Rows of drug1 count.* hardly fix it"):
        assert_is_welch(only(qpat.compare_groups(table, "so2")))


def test_tissues_go_by_name(table):
    swapped = table["animal"].isin(["sham1", "drug0"])
    liver = table.assign(name=np.where(swapped, "Liver ", "liver"), label=1 + swapped)
    kidney = table.assign(name="kidney", label=2 - swapped, so2=1 - table["so2"])
    rows = qpat.compare_groups(pd.concat([liver, kidney]), "so2")
    assert rows[["label", "name"]].values.tolist() == [[1, "liver"], [2, "kidney"]]
    assert_is_welch(rows.iloc[0])
    with pytest.raises(qpat.InputError, match="differ in label"):
        qpat.compare_groups(pd.concat([liver, kidney.assign(name="liver")]), "so2")


def test_a_tissue_that_one_group_lacks_is_no_test(table):
    tumours = table[table["group"] == "drug"].assign(label=2)
    rows = qpat.compare_groups(pd.concat([table, tumours]), "so2")
    assert rows["p_adjusted"].tolist() == pytest.approx([WELCH.pvalue, np.nan], nan_ok=True)
    assert "sham has fewer than two" in rows["note"][1]


def test_one_name_in_two_groups(table):
    table["animal"] = table["animal"].str[4:]
    with pytest.raises(qpat.InputError, match="animal 0, 1, 2 is in more than one group"):
        qpat.compare_groups(table, "so2")
    assert_is_welch(only(qpat.compare_groups(table, "so2", numbered_in_groups=True)))
    with pytest.warns(qpat.InputWarning, match="lack 3"):
        crossed = only(qpat.compare_visits(table, "so2", visit="group"))
    paired = stats.ttest_rel(LEVELS["drug"], LEVELS["sham"][:3])
    assert crossed["p_value"] == pytest.approx(paired.pvalue)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t[~t["animal"].isin(["drug0", "drug1"])], r"drug has only one animal \(drug2"),
        (lambda t: t[t["group"] == "sham"], r"only one group to compare \(sham"),
        (lambda t: t.replace({"animal": {"drug0": None}}), "animal of 2 row.* is blank"),
        (lambda t: t.assign(group=["Sham", *t["group"][1:]]), "both 'Sham' and 'sham'"),
        (lambda t: t.drop(columns="group"), "no column group; name each scan's group"),
        (lambda t: t.rename(columns={"so2": "so_2"}), "no column so2; use so_2"),
        (lambda t: t.assign(so2="high"), "'high', which is no number"),
        (lambda t: t.assign(spoiled="yes"), "spoiled holds 'yes'"),
        (lambda t: t.assign(so2=0.1), "do not differ at all"),
        (lambda t: t.assign(so2=0.1 + 0.2 * (t["group"] == "drug")), "do not differ at all"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_refusals_name_the_cause(table, edit, message):
    with pytest.raises(qpat.InputError, match=message):
        qpat.compare_groups(edit(table), "so2")


@pytest.mark.filterwarnings("error")
def test_one_group_at_its_limit(table):
    table.loc[table["group"] == "sham", "so2"] = 1.0
    row = only(qpat.compare_groups(table, "so2"))
    assert row["p_value"] == pytest.approx(stats.ttest_1samp(LEVELS["drug"], 1).pvalue)
    assert "sham have the same value" in row["note"]


def test_an_animal_or_a_scan_can_be_excluded(table):
    odd = table[table["animal"] == "drug0"].assign(animal="odd", so2=0.9)
    table = pd.concat([table, odd]).assign(scan=lambda rows: "scan of " + rows["animal"])
    for name in ("odd", "scan of odd"):
        assert_is_welch(only(qpat.compare_groups(table, "so2", exclude=name)))
    with pytest.raises(qpat.InputError, match="No row has od as its animal or scan"):
        qpat.compare_groups(table, "so2", exclude="od")


def test_each_sex_apart_lacks_no_animal(table):
    males = table.assign(sex="m", animal="male " + table["animal"], so2=table["so2"] + 1)
    rows = qpat.compare_groups(pd.concat([table.assign(sex="f"), males]), "so2", by="sex")
    assert rows["p_value"].tolist() == pytest.approx([WELCH.pvalue] * 2)
    assert not rows["note"].any()


def test_three_groups(table):
    third = table[table["group"] == "drug"].assign(group="high", animal=lambda t: t["animal"] + "h")
    three = pd.concat([table, third])
    rows = qpat.compare_groups(three, "so2")
    pairs = [["sham", "drug"], ["sham", "high"], ["drug", "high"]]
    assert rows[["first", "second"]].values.tolist() == pairs
    assert rows["p_adjusted"].tolist() == pytest.approx([3 * WELCH.pvalue, 3 * WELCH.pvalue, 1])
    against_sham = qpat.compare_groups(three, "so2", against_first=True)
    assert against_sham["p_adjusted"].tolist() == pytest.approx([2 * WELCH.pvalue] * 2)


def test_groups_are_compared_at_each_visit(visits):
    rows = qpat.compare_groups(visits, "so2")
    assert rows["visit"].tolist() == ["day7", "day14"]
    assert_is_welch(rows.iloc[0])


def test_visits_are_paired_by_animal(visits):
    rows = qpat.compare_visits(visits, "so2").set_index("group")
    for group, changes in CHANGES.items():
        test = stats.ttest_1samp(changes, 0)
        found = rows.loc[group, ["difference", "p_value", "ci_low", "ci_high"]].tolist()
        assert found == pytest.approx([np.mean(changes), test.pvalue, *test.confidence_interval()])
    assert only(qpat.compare_visits(visits, "so2", group=None))["n_first"] == 7


def test_changes_are_compared_between_groups_without_the_unpaired(visits):
    visits = visits[(visits["animal"] != "sham0") | (visits["visit"] == "day7")]
    with pytest.warns(qpat.InputWarning, match="lack sham0"):
        row = only(qpat.compare_changes(visits, "so2"))
    test = stats.ttest_ind(CHANGES["drug"], CHANGES["sham"][1:], equal_var=False)
    assert (row["t"], row["p_value"]) == pytest.approx((test.statistic, test.pvalue))
    assert (row["from_visit"], row["n_first"], row["note"]) == ("day7", 3, "Without sham0.")


@pytest.mark.parametrize(
    "names",
    [
        *(("pre", "post"), ("baseline", "1 h"), (2, 10), ("day -1", "day 0"), ("0.5 h", "2 h")),
        *(("predrug", "postdrug"), ("PreRT", "PostRT"), ("d0_pre", "d0_post"), ("30min", "2h")),
        *(("start", "end"), ("initial", "final"), ("day-1", "day7"), ("24h", "7d")),
        *(("day-0", "day-7"), ("day3", "Week 2"), ("2026-01-31", "2026-02-07"), ("v2", "v10")),
        ("post 30 min", "post 2 h"),
    ],
)
def test_visits_come_in_the_order_of_time(visits, names):
    visits["visit"] = visits["visit"].map({"day7": names[0], "day14": names[1]})
    row = only(qpat.compare_changes(visits, "so2"))
    assert (row["from_visit"], row["to_visit"]) == names
    assert row["mean_second"] == pytest.approx(np.mean(CHANGES["drug"]))


@pytest.mark.parametrize(
    "names",
    [
        *(("31/01/2026", "07/02/2026"), ("31012026", "07022026"), ("day3", "pre-sacrifice")),
        *(("day-1", "day-7"), ("post-1", "post-2"), ("naive", "day3"), ("day-7", "baseline")),
        *(("d0_post", "d7_pre"), ("24h", "1d"), ("5m", "1h"), ("day7", "post day1")),
    ],
)
def test_an_order_of_visits_is_never_a_guess(visits, names):
    visits["visit"] = visits["visit"].map({"day7": names[0], "day14": names[1]})
    for test in (qpat.compare_visits, qpat.compare_changes):
        with pytest.raises(qpat.InputError, match="do not say which came first"):
            test(visits, "so2")
    assert len(qpat.compare_groups(visits, "so2")) == 2
    row = only(qpat.compare_changes(visits, "so2", visits=names))
    assert row["mean_second"] == pytest.approx(np.mean(CHANGES["drug"]))


def test_responses_that_were_followed_for_other_times_are_not_compared(table):
    seconds = np.where(table["animal"] == "drug1", 80.0, 200.0) + table["animal"].str[4].astype(int)
    table = table.assign(auc=table["so2"], mean_change=table["so2"], peak_change=table["so2"])
    table = table.assign(duration_s=seconds, frames_used=table.index, scan="s_" + table["animal"])
    for value in ("auc", "mean_change"):
        with pytest.raises(qpat.InputError, match=r"shorter in s_drug1 \(down to 81 s.* until_s"):
            qpat.compare_groups(table, value)
    assert_is_welch(only(qpat.compare_groups(table, "peak_change")))
    assert_is_welch(only(qpat.compare_groups(table.replace({"duration_s": {81: 195}}), "auc")))
    frames = table.assign(response_note="", time_s=table["frame"], change=table["so2"])
    with pytest.raises(qpat.InputError, match="Compare mean_change"):
        qpat.compare_groups(frames, "change")
    assert only(qpat.compare_groups(frames, "change", where="frame=1"))["n_first"] == 4
    two = frames[frames["frame"] < 2]
    with pytest.raises(qpat.InputError, match="shorter in s_drug0, s_drug1, s_drug2"):
        qpat.compare_groups(two.assign(spoiled=two.eval("group == 'drug' and frame == 1")), "so2")


def test_a_course_is_one_value_however_many_frames_repeat_it(table):
    levels = table.groupby("animal")["so2"].transform("mean")
    table = table.assign(auc=levels, response_note="", spoiled=table["frame"] == 0)
    comparison = compare(table, "auc", "groups")
    assert_is_welch(only(comparison.rows))
    text = statistics_text([comparison])
    assert "spoiled" not in text
    assert "averaged" not in text
    lost = table.assign(response_review=table["animal"] == "sham0")
    with pytest.warns(qpat.InputWarning, match="lack sham0"):
        text = statistics_text([compare(lost, "auc", "groups")])
    assert "matched poorly were left out (1 of 7)" in text


def test_the_methods_tell_what_was_tested(visits):
    visits = visits[(visits["animal"] != "drug0") | (visits["visit"] == "day7")].assign(sex="f")
    with pytest.warns(qpat.InputWarning, match="lack drug0"):
        text = statistics_text([compare(visits, "so2", "changes", where="sex=f")])
    assert "(day14 − day7; drug − sham; sham, n = 4; drug, n = 2)" in text
    assert "measurements with sex f" in text
    assert "frames were averaged to one sO₂" in text


def test_positions_that_jitter_are_one_place(table, rng):
    near, far = (
        table.assign(position_mm=10 + step, so2=table["so2"] + step - 0.5) for step in (0.0, 1.0)
    )
    both = pd.concat([near, near.assign(frame=near["frame"] + 20), far])
    both["position_mm"] += rng.uniform(-0.005, 0.005, len(both))
    row = only(qpat.compare_groups(both, "so2", average="position_mm"))
    assert row["mean_first"] == pytest.approx(np.mean(LEVELS["sham"]))
    rows = qpat.compare_groups(both, "so2", by="position_mm")
    assert rows["position_mm"].tolist() == pytest.approx([10, 11], abs=0.005)
    assert rows["p_value"].tolist() == pytest.approx([WELCH.pvalue] * 2)


def test_a_name_that_could_be_two_things_is_not_excluded():
    table = pd.DataFrame({"group": list("cccttt"), "animal": list("123456"), "so2": range(6)})
    table["scan"] = list("456789")
    with pytest.raises(qpat.InputError, match="write animal=4 or scan=4"):
        qpat.compare_groups(table, "so2", exclude="4")
    for name, means in (("animal=4", (1, 4.5)), ("scan=4", (1.5, 4))):
        row = only(qpat.compare_groups(table, "so2", exclude=name))
        assert (row["mean_first"], row["mean_second"]) == means
    table["animal"] = list("123123")
    with pytest.raises(qpat.InputError, match="write animal=c/1 or animal=t/1"):
        qpat.compare_groups(table, "so2", exclude="1", numbered_in_groups=True)
    comparison = compare(table, "so2", "groups", exclude="t/1", numbered_in_groups=True)
    assert comparison.rows[["mean_first", "mean_second"]].values.tolist() == [[1, 4.5]]
    assert "excluded animal 1 of group t." in statistics_text([comparison])


def test_each_column_has_its_own_unit(table):
    units = {"mean": "1/mm", "weight": "", "mre": "", "auc": "a.u.·s", "auc_uncertainty": "a.u.·s"}
    table = table.assign(**dict.fromkeys(units, table["so2"]), unit="1/mm", response_unit="a.u.")
    assert {name: only(qpat.compare_groups(table, name))["unit"] for name in units} == units


def test_wavelengths_as_text(table):
    both = pd.concat(
        table.assign(wavelength_nm=f"{nm} nm", mean=table["so2"] * nm) for nm in (700, 850)
    )
    row = only(qpat.compare_groups(both, "mean", where={"wavelength_nm": "850 nm"}))
    assert row["mean_first"] == pytest.approx(850 * np.mean(LEVELS["sham"]))
    with pytest.raises(qpat.InputError, match="wavelength_nm holds 'red'"):
        qpat.compare_groups(table.assign(wavelength_nm="red"), "so2")


def test_every_caution_is_shown(table):
    table["note"] = table["animal"].map({"sham0": "It is deep.", "drug1": "It is dim."})
    with pytest.warns(qpat.InputWarning) as notes:
        qpat.compare_groups(table, "so2")
    assert [str(one.message) for one in notes] == [
        "Rows of sham0 count, but have a note: It is deep.",
        "Rows of drug1 count, but have a note: It is dim.",
    ]


@pytest.mark.parametrize("between", ["groups", "visits"])
def test_the_plot_has_every_animal_and_the_adjusted_p_values(visits, between):
    dates = {"day7": "2026-03-07", "day14": "2026-03-14"}
    visits = visits.assign(visit=pd.to_datetime(visits["visit"].map(dates))).reset_index()
    (axes,) = qpat.plot_comparison(visits, "so2", between).axes
    points = [one for one in axes.collections if isinstance(one, PathCollection)]
    shown = np.concatenate([one.get_offsets()[:, 1] for one in points]).tolist()
    assert sorted(shown) == pytest.approx(sorted(visits.groupby(["animal", "visit"])["so2"].mean()))
    adjusted = getattr(qpat, f"compare_{between}")(visits, "so2")["p_adjusted"].tolist()
    assert [float(one.get_text()[4:]) for one in axes.texts] == pytest.approx(adjusted, 0.05)


def test_an_equal_change_in_every_animal_is_no_test(table):
    table["so2"] = table["so2"].astype("f4")
    visits = pd.concat([table.assign(visit=0), table.assign(visit=1, so2=table["so2"] + 0.1)])
    with pytest.raises(qpat.InputError, match="do not differ at all"):
        qpat.compare_visits(visits, "so2")


def test_false_findings_are_as_rare_as_stated(rng):
    """Animals differ, frames hardly do, and the groups are alike, in 300 tissues."""
    index = pd.MultiIndex.from_product([range(300), range(9), range(5)])
    table = index.to_frame(index=False, name=["label", "animal", "frame"])
    table["group"] = table["animal"] // 5
    table["so2"] = rng.normal(size=300 * 9).repeat(5) + rng.normal(0, 0.1, len(table))
    rows = qpat.compare_groups(table, "so2")
    assert 0.02 < (rows["p_value"] < 0.05).mean() < 0.08
    assert rows["p_adjusted"].min() > 0.05
