import os
from pathlib import Path

import pytest

from godsont import Chip, ChipConfig


@pytest.fixture(scope="session")
def reference_dir():
    """The directory of outside reference data; tests that need it skip without it."""
    directory = os.environ.get("GODSONT_REFERENCE_DIR")
    if not directory or not Path(directory).is_dir():
        pytest.skip("GODSONT_REFERENCE_DIR does not name a directory")
    return Path(directory)


@pytest.fixture
def tiny():
    """A fresh 2x2 chip."""
    return Chip(ChipConfig.preset("tiny"))
