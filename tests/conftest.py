import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("ANOMALY_DATA")
    if not folder:
        pytest.skip("set ANOMALY_DATA to the folder of reference data")
    return Path(folder)
