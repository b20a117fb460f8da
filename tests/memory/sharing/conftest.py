import pytest

from tests.support.clones import Clone


@pytest.fixture
def ann(api, repo):
    clone = Clone(api, repo)
    clone.git("symbolic-ref", "HEAD", "refs/heads/main")
    clone.commit()
    return clone


@pytest.fixture
def clone_of(open_api, tmp_path):
    """clone_of(ann) gives another person's clone, with a store of their own."""

    def make(origin):
        origin.git("clone", ".", tmp_path / "other" / "shop")
        return Clone(open_api(MEMORY_DB=tmp_path / "other" / "memory.db"), tmp_path / "other" / "shop")

    return make
