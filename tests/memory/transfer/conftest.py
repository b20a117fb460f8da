import pytest


@pytest.fixture
def other(open_api, tmp_path):
    """A second store, which is always SQLite."""
    return open_api(MEMORY_DB=tmp_path / "other.db")
