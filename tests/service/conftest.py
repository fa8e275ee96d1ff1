import pytest
from running import InProcess, noise

from anomaly import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as opened:
        yield opened


@pytest.fixture
def http(store):
    return InProcess(store)


@pytest.fixture
def pump(store):
    """A trained model of 60 points."""
    model = store.model("pump")
    model.ingest_many(noise(60))
    return model
