import os

import pytest


def lacks(what):
    """Skip for want of something, except in CI, which must have everything."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")
