import pytest

from tests.support.clones import Clone

SUNDAYS, MONDAYS, FRIDAYS = (f"Staging is rebuilt on {day}." for day in ("Sundays", "Mondays", "Fridays"))
MAIL, CDN = "Mail goes through SES.", "The CDN caches for ten minutes."


@pytest.fixture
def ann(ann):
    ann.add(SUNDAYS)
    ann.commit()
    return ann


def stays_put(clone, *branches):
    """Going from branch to branch changes neither a memory nor a file. Returns the texts."""
    versions = {hit.id: clone.api.get(hit.id).version for hit in clone.api.hits("")}
    for branch in branches * 2:
        clone.git("checkout", branch)
        assert set(clone.actions()) <= {"leave"} and not clone.git("status", "--porcelain").stdout
        assert {hit.id: clone.api.get(hit.id).version for hit in clone.api.hits("")} == versions
    return clone.texts()


def follows(clone, branch):
    clone.git("checkout", branch)
    clone.sync()
    assert set(clone.actions()) <= {"leave"} and not clone.git("status", "--porcelain").stdout
    return clone.texts()


@pytest.mark.both_backends
def test_what_a_branch_added_edited_and_deleted_holds_only_there_until_it_is_merged(ann):
    ann.add(CDN)
    ann.commit()
    # Before the branch is made, as people work.
    ann.write("mail.md", MAIL)
    ann.edit("Sundays", "Mondays")
    ann.file("CDN").unlink()
    ann.sync()
    ann.git("checkout", "-b", "feature")
    ann.commit()
    assert ann.actions() == ["archive"]
    for _ in range(2):
        assert (follows(ann, "main"), follows(ann, "feature")) == ([SUNDAYS, CDN], [MAIL, MONDAYS])
    follows(ann, "main")
    ann.git("merge", "feature")
    assert (follows(ann, "main"), stays_put(ann, "main~2", "main")) == ([MAIL, MONDAYS],) * 2


@pytest.mark.both_backends
def test_a_change_made_in_this_store_holds_on_every_branch_until_its_own_is_deleted(ann):
    ann.git("checkout", "-b", "feature")
    ann.add(MAIL)
    ann.api.update_memory(1, text=MONDAYS)
    ann.sync()
    ann.commit()
    assert stays_put(ann, "feature", "main") == [MAIL, MONDAYS]
    ann.git("branch", "-D", "feature")
    assert (ann.actions(), ann.texts()) == (["update", "archive"], [SUNDAYS])


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_branch_under_review_in_a_worktree_does_not_change_what_main_is_told(ann, tmp_path, is_removed):
    ann.git("worktree", "add", tmp_path / "review")
    review = Clone(ann.api, tmp_path / "review")
    review.write("mail.md", MAIL)
    review.edit("Sundays", "Mondays")
    review.commit()
    assert follows(review, "review") == [MAIL, MONDAYS]
    if is_removed:
        ann.git("worktree", "remove", review.root)
        ann.git("branch", "-D", "review")
    assert follows(ann, "main") == [SUNDAYS]
    assert is_removed or follows(review, "review") == [MAIL, MONDAYS]


def test_a_branch_that_brings_back_an_old_text_is_left_behind_like_any_other(ann):
    ann.edit("Sundays", "Mondays")
    ann.commit()
    ann.sync()
    ann.git("checkout", "-b", "feature")
    ann.git("revert", "--no-edit", "HEAD")
    assert (follows(ann, "feature"), follows(ann, "main")) == ([SUNDAYS], [MONDAYS])


def test_a_revert_is_a_change_and_the_branch_before_it_is_not(ann):
    ann.edit("Sundays", "Mondays")
    ann.commit()
    ann.sync()
    ann.git("branch", "old")
    ann.git("revert", "--no-edit", "HEAD")
    assert ann.actions() == ["update"]
    assert stays_put(ann, "old", "main") == [SUNDAYS]


def test_after_a_squash_merge_main_leads_though_the_branch_is_kept(ann):
    ann.git("checkout", "-b", "feature")
    ann.add(MAIL)
    ann.commit()
    ann.git("checkout", "main")
    ann.git("merge", "--squash", "feature")
    ann.git("commit", "-m", "Squashed")
    ann.file("SES").unlink()
    ann.commit()
    assert ann.actions() == ["archive"]
    assert stays_put(ann, "feature", "main") == [SUNDAYS]


def test_of_two_branches_edits_each_holds_on_its_branch_and_the_merge_decides(ann):
    for branch, day in (("feature", "Mondays"), ("fix", "Fridays")):
        ann.git("checkout", "-b", branch, "main")
        ann.edit("Sundays", day)
        ann.commit()
        assert ann.actions() == ["update"]
    assert [follows(ann, branch) for branch in ("main", "fix", "feature")] == [[SUNDAYS], [FRIDAYS], [MONDAYS]]
    ann.git("merge", "-X", "theirs", "--no-edit", "fix")
    assert (ann.actions(), ann.texts()) == (["update"], [FRIDAYS])


def test_a_stash_forgets_nothing_and_a_discarded_change_is_undone(ann):
    ann.add(MAIL)
    ann.edit("Sundays", "Mondays")
    ann.sync()
    ann.git("stash", "--include-untracked")
    (ann.root / "other.txt").write_text("A later stash.")
    ann.git("stash", "--include-untracked")
    assert stays_put(ann, "main") == [MAIL, MONDAYS]
    ann.git("stash", "pop", "stash@{1}")
    assert ann.actions() == []
    ann.git("checkout", "--", ".")
    assert (ann.actions(), ann.texts()) == (["update"], [MAIL, SUNDAYS])


def test_a_deleted_file_that_git_brings_back_restores_its_memory(ann):
    ann.file("Sundays").unlink()
    assert (ann.actions(), ann.texts()) == (["leave"], [SUNDAYS])
    ann.commit()
    assert ann.actions() == ["archive"]
    ann.git("checkout", "HEAD~", "--", ".")
    assert (ann.actions(), ann.api.ids("")) == (["restore"], [1])


@pytest.mark.parametrize("command", [("worktree", "add"), ("clone", ".")])
def test_two_checkouts_with_one_store_do_not_undo_each_other(ann, tmp_path, command):
    ann.git(*command, tmp_path / "second")
    second = Clone(ann.api, tmp_path / "second")
    ann.add(MAIL)
    ann.edit("Sundays", "Mondays")
    for step in (ann.sync, ann.commit, second.commit):
        step()
        assert (second.actions(), ann.actions(), ann.texts()) == (["leave"] * 2, [], [MAIL, MONDAYS])
    assert second.pull(ann) and second.actions() == []
    second.edit("Mondays", "Sundays")
    assert second.actions() == ["update"]
    ann.commit()
    ann.sync()
    ann.commit()
    assert (ann.actions(), second.actions(), ann.texts()) == (["leave"], [], [MAIL, SUNDAYS])


def test_a_change_waits_for_the_branch_that_has_the_file(ann):
    ann.git("checkout", "-b", "feature")
    memory_id = ann.add(MAIL)
    ann.commit()
    ann.git("checkout", "main")
    ann.api.forget_memory(memory_id)
    assert ann.actions() == ["leave"]
    ann.git("checkout", "feature")
    assert ann.actions() == ["remove"]


def test_either_side_can_be_chosen_where_branches_differ(ann):
    ann.git("checkout", "-b", "feature")
    ann.api.update_memory(1, text=MONDAYS)
    memory_id = ann.add(MAIL)
    ann.sync()
    ann.commit()
    ann.git("checkout", "main")
    ann.share(ids=memory_id)
    assert (ann.actions(take_files=True), ann.texts()) == (["update"], [MAIL, SUNDAYS])
    assert ann.file("SES") and ann.actions() == []


def test_a_file_that_a_merge_put_in_anothers_place_deletes_that_one(ann):
    ann.git("checkout", "-b", "feature")
    ann.add(MAIL)
    ann.commit()
    ann.git("checkout", "main")
    ann.sync()
    ann.git("merge", "feature")
    ann.file("Sundays").replace(ann.file("SES"))
    ann.commit()
    assert (ann.actions(), ann.texts()) == (["archive"], [SUNDAYS])


def test_a_sparse_checkout_or_a_busy_git_archives_nothing(ann):
    ann.git("sparse-checkout", "set", "src")
    assert not ann.files() and ann.actions() == ["leave"]
    ann.git("sparse-checkout", "disable")
    ann.sync()
    ann.file("Sundays").unlink()
    ann.commit()
    (lock := ann.root / ".git" / "index.lock").touch()
    assert (ann.actions(), ann.texts()) == (["skip"], [SUNDAYS])
    lock.unlink()
    assert ann.actions() == ["archive"]


def test_a_repository_with_no_commit_yet_syncs(api, new_repo):
    clone = Clone(api, new_repo("new/shop"))
    clone.add(MAIL)
    clone.file("SES").unlink()
    assert (clone.actions(), clone.texts()) == (["leave"], [MAIL])


@pytest.mark.both_backends
def test_git_clean_archives_nothing_and_the_note_can_be_written_again(ann):
    memory_id = ann.add(MAIL)
    ann.git("clean", "-fdx")
    for step in (ann.sync, ann.commit):
        step()
        assert (ann.actions(), ann.texts()) == (["leave"], [MAIL, SUNDAYS])
    ann.share(ids=memory_id)
    assert ann.file("SES") and ann.actions() == []


@pytest.mark.both_backends
def test_cloning_again_into_the_same_folder_archives_nothing(ann, clone_of):
    bob = clone_of(ann)
    bob.add(MAIL)
    bob.commit()
    bob.sync()
    bob.root.rename(bob.root.with_name("discarded"))
    ann.git("clone", ".", bob.root)
    assert (bob.actions(), bob.texts()) == (["leave"], [MAIL, SUNDAYS])


def test_a_removal_from_before_a_note_was_shared_again_does_not_count(ann):
    ann.api.forget_memory(1)
    ann.sync()
    ann.commit()
    ann.api.forget_memory(1, undo=True)
    assert ann.actions() == ["write"]
    ann.git("clean", "-fdx")
    assert (ann.actions(), ann.texts()) == (["leave"], [SUNDAYS])


@pytest.mark.both_backends
def test_a_purged_notes_file_goes_on_the_branch_that_has_it_and_is_never_read_back(ann, cli):
    ann.git("checkout", "-b", "feature")
    memory_id = ann.add(MAIL)
    ann.commit()
    ann.git("checkout", "main")
    assert "run `agent-memory sync`" in cli("forget", memory_id, "--purge", "--yes").out
    assert ann.actions() == []
    ann.git("checkout", "feature")
    assert ann.actions() == ["remove"]
    ann.write("again.md", MAIL)
    assert (ann.actions(), ann.texts()) == (["skip"], [SUNDAYS])
