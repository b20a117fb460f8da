from contextlib import closing

import pytest

from benchmarks.support.site import Site


@pytest.fixture
def site(db, environ, tmp_path):
    """Starts the product in processes of its own, each forked from one that has done the imports."""
    with closing(Site(tmp_path, db)) as site:
        site.environ |= environ
        yield site
