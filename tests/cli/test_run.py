from pathlib import Path

from studies import write_scan


def test_the_recipe_of_a_result_runs_and_the_status_tells_of_failures(run):
    write_scan(Path("a.hdf5"))
    run("reconstruct", "a.hdf5", "--out", "one.nc", "--spacing-mm", 0.3, "--output", "envelope")
    assert "- das: {output: envelope}" in run("recipe", "one.nc", "--out", "r.yaml")
    assert "Done: a.nc" in run("run", "r.yaml", "a.hdf5", "--out", "out")
    printed = run("run", "r.yaml", "a.hdf5", "b.hdf5", "--out", "out", status=1)
    assert "b.hdf5 does not exist" in printed
    assert "0 done, 1 kept from before, 1 failed" in printed
    assert "not a recipe" in run("run", "out", "a.hdf5", "--out", "out", status=2)
