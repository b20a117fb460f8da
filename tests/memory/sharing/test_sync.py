import os

import pytest

from agent_memory.errors import InvalidInputError
from agent_memory.memory.curate.forget import purge

SUNDAYS, MONDAYS, FRIDAYS = (f"Staging is rebuilt on {day}." for day in ("Sundays", "Mondays", "Fridays"))


def past_texts(api, memory_id):
    return [version.text for version in api.get_memories([memory_id], history=True).memories[0].versions or ()]


@pytest.mark.both_backends
def test_a_clone_gets_what_lasts_of_what_was_named(ann, clone_of):
    labels = {"kind": "decision", "tags": "ops", "recall_when": ["staging lost my data"], "occurred_at": "2026-03-01"}
    files = ["deploy/staging.yml", str(ann.root.resolve() / "cron.txt"), "/etc/crontab", "C:\\work\\a.txt"]
    ann.add(SUNDAYS, **labels, files=files, pinned=True, importance=0.9, source="shop@main")
    ann.api.save("The demo account is mine alone.", project="shop")
    [(path, data)] = ann.files().items()
    key = data.decode().split()[2].strip("'")
    assert path.name == f"staging-is-rebuilt-on-sundays-{key[:6]}.md"
    assert data.decode().split("\n", 2)[2] == (
        "kind: decision\ntags:\n- ops\nfiles:\n- deploy/staging.yml\n- cron.txt\n"
        f"recall_when:\n- staging lost my data\ndate: 2026-03-01T00:00:00Z\n---\n\n{SUNDAYS}\n"
    )
    ann.commit()
    bob = clone_of(ann)
    assert (bob.actions(), bob.texts()) == (["add"], [SUNDAYS])
    got = bob.api.get(bob.api.best("staging lost my data").id)
    assert (got.trust, got.project, got.kind, got.tags, got.pinned) == ("imported", "shop", "decision", ("ops",), False)
    assert (got.files, f"{got.occurred_at:%F}") == (("deploy/staging.yml", "cron.txt"), "2026-03-01")
    assert ann.actions() == bob.actions() == []
    assert not ann.git("status", "--porcelain").stdout + bob.git("status", "--porcelain").stdout


@pytest.mark.both_backends
def test_each_side_follows_the_other_and_a_dry_run_only_says_so(ann):
    edited, updated, deleted, forgotten, purged = (ann.add(f"Note {name} holds.") for name in "VWXYZ")
    ann.edit("Note V", "Rule V")
    ann.api.update_memory(updated, text="Rule W holds.")
    ann.commit()
    ann.file("Note X").unlink()
    ann.commit()
    ann.api.forget_memory(forgotten)
    purge(ann.api.ctx, [purged])
    by_hand = ann.write("ops/by hand.md", "Releases are signed.\n")
    before = ann.files(), ann.texts()
    planned = ann.actions(dry_run=True)
    assert (ann.files(), ann.texts()) == before
    assert ann.actions() == planned == ["update", "add", "archive", "remove", "write", "remove"]
    assert ann.texts() == ["Releases are signed.", "Rule V holds.", "Rule W holds."]
    assert ann.file("Rule W") and len(files := ann.files()) == 3 and by_hand.read_text() == "Releases are signed.\n"
    assert "Note V holds." in past_texts(ann.api, edited) and ann.api.get(edited).trust == "imported"
    assert ann.api.get(deleted).state == "forgotten"
    assert (ann.actions(), ann.files()) == ([], files)
    ann.api.forget_memory(forgotten, undo=True)
    assert ann.actions() == ["write"] and ann.file("Note Y")


def test_where_both_changed_the_file_holds_and_history_keeps_the_other(ann):
    memory_id = ann.add(SUNDAYS)
    path = ann.edit("Sundays", "Mondays")
    ann.api.update_memory(memory_id, text=FRIDAYS)
    assert f"Both .agent-memory/{path.name} and Memory {memory_id} changed" in ann.sync().readable()
    assert ann.texts() == [MONDAYS] and FRIDAYS in past_texts(ann.api, memory_id)
    assert ann.actions() == []


def test_changes_to_different_fields_are_merged(ann):
    memory_id = ann.add(SUNDAYS, tags="ops")
    ann.edit("- ops", "- infra")
    ann.api.update_memory(memory_id, text=FRIDAYS)
    assert ann.actions() == ["update", "write"]
    assert ann.file("Fridays") == ann.file("- infra") and ann.api.get(memory_id).tags == ("infra",)
    assert ann.api.get(memory_id).trust == "agent" and ann.actions() == []


def test_an_edit_wins_over_a_removal_on_the_other_side(ann):
    first, second = ann.add(SUNDAYS), ann.add("Mail goes through SES.")
    ann.edit("Sundays", "Mondays")
    ann.api.forget_memory(first)
    (path := ann.file("SES")).unlink()
    ann.api.update_memory(second, text="Mail goes through Postmark.")
    assert ann.actions() == ["conflict", "conflict", "write"]
    assert ann.texts() == ["Mail goes through Postmark.", MONDAYS] and ann.file("Postmark") == path


def test_undo_keeps_the_memory_here_and_archives_it_elsewhere(ann, clone_of):
    memory_id = ann.add(SUNDAYS)
    ann.commit()
    (bob := clone_of(ann)).sync()
    ann.share(ids=memory_id, undo=True)
    assert (ann.files(), ann.actions(), ann.texts()) == ({}, [], [SUNDAYS])
    assert "was not shared" in ann.share(ids=memory_id, undo=True).readable()
    ann.commit()
    assert bob.pull(ann) and bob.actions() == ["archive"]


def test_sharing_again_overwrites_no_edit_and_brings_back_a_deleted_file(ann):
    memory_id = ann.add(SUNDAYS)
    path = ann.edit("Sundays", "Mondays")
    ann.write("unnamed.md", "Not taken in by share.")
    ann.share(ids=memory_id)
    path.unlink()
    ann.share(ids=memory_id)
    assert ann.texts() == [MONDAYS] and ann.file("Mondays") == path


def test_the_same_words_from_two_people_are_one_memory_until_a_file_changes(ann, clone_of):
    bob = clone_of(ann)
    memory_id = ann.add(SUNDAYS)
    bob.add(SUNDAYS)
    [theirs] = bob.files()
    for clone in (ann, bob):
        clone.commit()
    assert ann.pull(bob) and ann.actions() == ["add"] and ann.texts() == [SUNDAYS]
    (ann.folder / theirs.name).write_bytes(theirs.read_bytes().replace(b"Sundays", b"Mondays"))
    assert ann.actions() == ["add"] and ann.api.get(memory_id).text == SUNDAYS and ann.file("Mondays")


def test_renaming_a_file_or_dropping_its_front_matter_keeps_its_memory(ann):
    memory_id = ann.add(SUNDAYS)
    by_hand = ann.write("a.md", "Releases are signed.")
    ann.sync()
    ids = sorted(ann.api.ids(""))
    moved = ann.file("Sundays").rename(ann.folder / "staging.md")
    by_hand.rename(ann.folder / "b.md")
    assert ann.actions() == ["add"] and sorted(ann.api.ids("")) == ids
    moved.write_text(MONDAYS)
    assert ann.actions() == ["update"] and ann.api.get(memory_id).text == MONDAYS


def test_a_file_cannot_raise_itself_or_leave_its_project(ann):
    elsewhere = ann.api.save("Use the token.")
    claims = f"pinned: true\ntrust: user\nproject: global\nimportance: 1\nsupersedes: {elsewhere}\ndate: 2999-01-01"
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    path = ann.write("x.md", f"---\n{claims}\n---\nUse the token {token} for CI.")
    [change] = ann.sync().changes
    got = ann.api.get(change.id)
    assert (got.project, got.trust, got.pinned, got.occurred_at <= got.created_at) == ("shop", "imported", False, True)
    assert token not in got.text and "still in the file" in change.note
    assert ann.api.get(elsewhere).state is None
    assert ann.actions() == [] and token in path.read_text()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data + b"<<<<<<< HEAD\na\n=======\nb\n>>>>>>> theirs\n", "merge conflict"),
        (lambda data: data.replace(b"kind: general", b"kind: [general"), "not valid YAML at line"),
        (lambda data: b"", "no text"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_neither_side_is_touched(ann, damage, cause):
    memory_id = ann.add(SUNDAYS)
    [(path, data)] = ann.files().items()
    path.write_bytes(damage(data))
    ann.api.update_memory(memory_id, text=FRIDAYS)
    [change] = ann.sync().changes
    assert (change.action, change.path) == ("skip", f".agent-memory/{path.name}") and cause in change.note
    assert (ann.texts(), path.read_bytes()) == ([FRIDAYS], damage(data))
    path.write_bytes(data)
    assert ann.actions() == ["write"]


def test_a_copied_file_is_skipped_until_it_loses_its_key(ann):
    ann.add(SUNDAYS)
    ann.write("a-copy.md", ann.file("Sundays").read_text().replace("Sundays", "Mondays"))
    [change] = ann.sync().changes
    assert change.path.endswith("a-copy.md") and "Remove its `key`" in change.note and ann.texts() == [SUNDAYS]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_links_are_neither_read_nor_written_through(ann, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (secret := outside / "secret.md").write_text("Private.")
    memory_id = ann.add(SUNDAYS)
    (path := ann.file("Sundays")).unlink()
    path.symlink_to(secret)
    (ann.folder / "more").symlink_to(outside)
    ann.api.update_memory(memory_id, text=FRIDAYS)
    assert (ann.actions(), ann.texts(), secret.read_text()) == (["skip", "skip"], [FRIDAYS], "Private.")
    ann.folder.rename(ann.root / "moved")
    ann.folder.symlink_to(outside)
    with pytest.raises(InvalidInputError, match="is a link"):
        ann.sync()


def test_upkeep_of_one_store_removes_no_file(ann):
    memory_id = ann.add(SUNDAYS, occurred_at="2020-01-01")
    assert not ann.api.maintain_memory("retention", apply=True).count
    kept = ann.api.save("The staging is rebuilt on Sundays", project="shop")
    assert ann.api.maintain_memory("merge_duplicates", ids=[memory_id, kept], apply=True).changes[0].id == memory_id
    assert ann.actions() == []


def test_a_note_that_replaces_a_shared_one_is_not_shared_unasked(ann):
    new = ann.api.save(MONDAYS, project="shop", supersedes=[ann.add(SUNDAYS)])
    assert f"Memory {new} replaced" in ann.sync().readable() and not ann.files()


def test_the_commands_name_what_they_do_and_what_they_refuse(ann, cli, tmp_path, monkeypatch):
    assert "nothing to do" in cli("sync", "--dry-run").out
    decision = ann.api.save("We use Helm.", project="shop", kind="decision")
    ann.api.save(SUNDAYS, project="shop")
    assert f"Would write Memory {decision}" in cli("share", "--kind", "decision", "--dry-run").out and not ann.files()
    assert cli("share", "--kind", "decision", "--json").json()["files"] == len(ann.files()) == 1
    assert not ann.git("ls-files").stdout
    refused = {
        "either ids": (),
        "is global": (ann.api.save("Mine."),),
        "not in the project shop": (ann.api.save("Theirs.", project="blog"),),
        "Only notes": (ann.api.save("Asked: why?", project="shop", kind="episode"),),
    }
    for cause, ids in refused.items():
        assert cause in cli("share", *ids, check=False).err
    assert "global" in cli("sync", "--project", "global", check=False).err
    monkeypatch.chdir(tmp_path)
    assert "not in a git repository" in cli("sync", check=False).err


def test_an_agent_shares_where_the_server_knows_the_checkout(ann, cli):
    memory_id = ann.api.save(SUNDAYS, project="shop")
    with pytest.raises(InvalidInputError, match=f"agent-memory share {memory_id}"):
        ann.api.maintain_memory("share", ids=[memory_id])
    cli("status")
    with pytest.raises(InvalidInputError, match="no single checkout"):
        ann.api.limited_to("shop").maintain_memory("share", ids=[memory_id], apply=True)
    assert ann.api.maintain_memory("share", ids=[memory_id]).count == 1 and not ann.files()
    [change] = ann.api.maintain_memory("share", ids=[memory_id], apply=True).changes
    assert ann.root / change.reason == ann.file("Sundays")


def test_rewriting_a_file_keeps_the_fields_that_other_tools_put_in_it(ann):
    others = "owner: Zoë\nreviewed: true\nseen:\n- 2026-01-05\n- 'no'\n"
    path = ann.write("staging.md", f"---\nTags: [infra]\n{others}---\n{SUNDAYS}\n")
    ann.sync()
    ann.api.update_memory(1, text=FRIDAYS, tags=["ops"])
    assert (ann.actions(), ann.actions()) == (["write"], [])
    written = path.read_text("utf-8")
    assert f"{others}---\n\n{FRIDAYS}" in written and "infra" not in written
