import pytest

from napari_qpat.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs qpat in a scratch folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert ending.value.code == status, printed
        return printed

    return run
