from hypothesis import given
from hypothesis import strategies as st

from agent_memory.dashboard.file_tree import FileTree

PATHS = st.lists(st.sampled_from(["a", "b", "c.py"]), min_size=1, max_size=3).map("/".join)


@given(st.dictionaries(st.integers(1, 9), st.lists(PATHS, max_size=3)))
def test_an_entry_has_each_memory_about_it_or_its_contents_once_and_in_order(named):
    tree = FileTree(named, None)
    for entry in (entry for paths in named.values() for path in paths for entry in tree.ancestry(path)[1:]):
        inside = [id_ for id_, paths in named.items() if any(f"{path}/".startswith(f"{entry.path}/") for path in paths)]
        assert entry.memory_ids == inside


def test_the_end_of_a_path_is_the_checkouts_file_only_where_it_fits_one():
    named = {1: ["charge.py"], 2: ["views.sql"], 3: ["setup.cfg"], 4: ["billing/"]}
    tree = FileTree(named, ["src/billing/charge.py", "a/views.sql", "b/views.sql", "setup.cfg", "a/setup.cfg"])
    found = [
        (entry.path, entry.exists, entry.memory_ids) for [path] in named.values() for entry in tree.ancestry(path)[-1:]
    ]
    assert found == [
        ("src/billing/charge.py", True, [1]),
        ("views.sql", False, [2]),
        ("setup.cfg", True, [3]),
        ("src/billing", True, [1, 4]),
    ]
    assert tree.ancestry("nowhere.py") is None
    assert tree.paths_with("VIEWS") == ["views.sql", "a/views.sql", "b/views.sql"]
