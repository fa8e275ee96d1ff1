import pytest

from anomaly import Store


@pytest.fixture
def store():
    with Store(":memory:") as opened:
        yield opened
