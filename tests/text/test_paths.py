import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.paths import find_paths, is_same_file, normalize_path


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("See `src/app/db.py:42`, then (lib/url.c).", ("src/app/db.py", "lib/url.c")),
        (r"Edit src\web\App.tsx and ./Makefile", ("src/web/App.tsx", "Makefile")),
        ("tests/test_a.py::test_b reads .env.local and docs/", ("tests/test_a.py", ".env.local", "docs/")),
        ("The job is in .github/workflows/ci.yml.", (".github/workflows/ci.yml",)),
        ("Node.js does read/write and CI/CD, e.g. 3.11 on 1/2/2024.", ()),
        ("Call response.json() on https://example.com/a.html or example.com/b.html", ()),
        ("Install @scope/pkg.js; the log is /var/log/app.txt", ()),
    ],
)
def test_paths_are_told_from_what_looks_like_them(text, paths):
    assert find_paths(text) == paths


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("billing/tax.py", "/srv/app/billing/tax.py", True),
        ("tax.py", "billing/tax.py", True),
        ("tax.py", "billing/syntax.py", False),
        ("web/tax.py", "billing/tax.py", False),
        ("index.ts", "web/cart/index.ts", False),
    ],
)
def test_a_path_may_start_in_any_folder(one, other, same):
    assert is_same_file(one, other) is is_same_file(other, one) is same


@given(st.lists(st.sampled_from(["src", "a.py", "/", "\\", ".", ":7", " ", "é", "`"]), max_size=12).map("".join))
def test_what_is_found_has_one_spelling(text):
    assert all(normalize_path(path) == path for path in find_paths(text, absolute=True))
