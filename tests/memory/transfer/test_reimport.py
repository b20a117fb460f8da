import pytest

from tests.support.damage import tamper
from tests.support.transfer import bring_in

TABS, TESTS = "Indent the code with tabs, always.", "Run the linter before each commit."
SPACES = "Indent the code with four spaces, always."


@pytest.fixture
def rules(api, tmp_path):
    def edit(*lines, name="CLAUDE.md", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(f"- {line}\n" for line in lines))
        return bring_in(api, tmp_path / name, **options)

    return edit


def current(api):
    return set(api.texts("", limit=50))


@pytest.mark.both_backends
def test_an_edit_supersedes_and_undoing_it_brings_the_rule_back(api, rules):
    rules(TABS, TESTS)
    assert rules(SPACES, dry_run=True).superseded == 2 and current(api) == {TABS, TESTS}
    assert rules(SPACES).superseded == 2 and current(api) == {SPACES}
    assert (api.get(1).replaced_by, api.get(2).state, api.get(2).replaced_by) == (3, "superseded", None)
    assert rules(SPACES).superseded is None
    rules(TABS, TESTS)
    assert current(api) == {TABS, TESTS}


def test_other_files_and_what_was_confirmed_here_are_left_alone(api, rules):
    rules(TABS, name="web/CLAUDE.md")
    rules("Lunch is at noon.", name="notes.md")
    rules(TABS, TESTS)
    api.save(TESTS)
    rules("Dinner is at six.", name="notes.md")
    assert rules("Write short functions.").superseded is None and len(current(api)) == 5


def test_rules_that_were_imported_without_their_path_are_superseded_too(api, rules, db):
    rules(TABS, TESTS)
    tamper(db, "DELETE FROM imported_files")
    rules(SPACES, TESTS)
    assert current(api) == {SPACES, TESTS}


def test_a_memory_file_that_is_rewritten_or_deleted_supersedes_its_note(api, tmp_path):
    (folder := tmp_path / "memory").mkdir()
    for name, text in (("style", TABS), ("checks", TESTS)):
        (folder / f"{name}.md").write_text(f"---\ntype: feedback\n---\n{text}\n")
    bring_in(api, folder)
    (folder / "style.md").write_text("---\ntype: feedback\n---\nLeave layout to the formatter.\n")
    (folder / "checks.md").unlink()
    assert bring_in(api, folder).superseded == 2 and current(api) == {"Leave layout to the formatter."}
