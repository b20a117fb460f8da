"""A file is replaced whole or not at all."""

import stat
import sys

import pytest

from agent_memory.atomic import atomic_write

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and symlinks")


def test_a_failed_write_leaves_the_old_content_and_no_other_file(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    with pytest.raises(RuntimeError), atomic_write(path) as file:
        file.write(b"half")
        raise RuntimeError
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@posix_only
@pytest.mark.parametrize(("private", "mode"), [(False, 0o640), (True, 0o600)])
def test_a_symlink_stays_and_its_target_keeps_its_permissions_unless_private(tmp_path, private, mode):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    with atomic_write(link, private=private) as file:
        file.write(b"new")
    assert link.is_symlink() and target.read_bytes() == b"new" and stat.S_IMODE(target.stat().st_mode) == mode
