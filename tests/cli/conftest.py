import pytest
from running import call, json_lines, noise


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The default store, and the working folder, are each test's own."""
    monkeypatch.setenv("ANOMALY_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def pump(home):
    """A trained model of 60 points."""
    assert call("ingest", "pump", stdin=json_lines(noise(60))).code == 0
