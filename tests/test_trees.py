"""Folder trees of any depth are measured and removed, and nothing outside them is touched."""

import contextlib
import os

from condorlet.startd.starter import identity
from condorlet.trees import files_below, remove_tree

DEEP = 3000
"""Past Python's recursion limit, the usual limit on open files and the longest path."""


def nest(top, depth):
    """Folders within folders, with a file of five bytes in the innermost."""
    top.mkdir()
    here = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("d", dir_fd=here)
        above, here = here, os.open("d", os.O_RDONLY, dir_fd=here)
        os.close(above)
    os.write(file := os.open("last", os.O_WRONLY | os.O_CREAT, dir_fd=here), b"12345")
    os.close(file)
    os.close(here)


def test_a_very_deep_tree_is_measured_and_removed(tmp_path):
    nest(top := tmp_path / "top", DEEP)
    open_before = len(os.listdir("/proc/self/fd"))
    assert [(name, status.st_size) for name, status in files_below(top)] == [("last", 5)]
    assert remove_tree(top) and not top.exists()
    assert len(os.listdir("/proc/self/fd")) <= open_before


def test_links_are_removed_and_not_followed(tmp_path):
    nest(theirs := tmp_path / "theirs", 1)
    nest(top := tmp_path / "top", 0)
    (top / "link").symlink_to(theirs)
    (tmp_path / "itself").symlink_to(theirs)
    assert sorted(name for name, _ in files_below(top)) == ["last", "link"]
    assert remove_tree(top) and remove_tree(tmp_path / "itself") and remove_tree(tmp_path / "absent")
    assert [name for name, _ in files_below(tmp_path)] == ["last"]


def test_folders_that_their_owner_locked_are_removed(tmp_path):
    nest(top := tmp_path / "top", 3)
    for path, mode in (("d/d/d", 0o400), ("d/d", 0), ("d", 0o500), (".", 0o100)):
        (top / path).chmod(mode)
    without_roots_powers = identity.acting_as(identity.Account(os.getuid(), os.getgid()))
    with without_roots_powers if os.getuid() == 0 else contextlib.nullcontext():
        assert remove_tree(top)


def test_a_folder_that_is_moved_away_does_not_lead_the_walk_outside(tmp_path):
    (top := tmp_path / "top").mkdir()
    for name in "ab":
        nest(top / name, 0)
        (tmp_path / name).mkdir()
        (tmp_path / name / "outside").touch()
        (top / name / "last").rename(top / name / name)
    walk = files_below(top)
    first, _ = next(walk)
    (top / first).rename(tmp_path / "moved")
    assert sorted([first, *(name for name, _ in walk)]) == ["a", "b"]
