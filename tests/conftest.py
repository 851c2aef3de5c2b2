import gc
import os
from pathlib import Path

import numpy as np
import pytest
from haste import haste
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MPLBACKEND"] = "agg"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks every imported library and test.


@pytest.fixture
def rng(request):
    return np.random.default_rng(getattr(request, "param", 0))


@pytest.fixture(scope="module")
def hasty():
    with haste():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and files, which are not part of the project."""
    folder = os.environ.get("VANISHING_SHARED")
    if not folder:
        pytest.skip("set VANISHING_SHARED to the folder that holds data/ and files/")
    return Path(folder).resolve()
