"""The export for people."""

import pytest
from markdown_it import MarkdownIt

from agent_memory.errors import InvalidInputError
from agent_memory.memory.curate.forget import purge
from tests.support.transfer import bring_in, write_out


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.both_backends
def test_each_project_gets_pages_by_kind_with_history_and_its_documents(cli, api, tmp_path):
    old = api.save("We deploy on Heroku.", project="shop")
    new = api.save("We deploy on Fly.", project="shop", kind="decision", tags="ops", supersedes=[old])
    api.update_memory(id=new, text="We deploy on Fly.io.")
    api.load_document(name="docs/guide.md", text="# Guide\n")
    cli("export", tmp_path / "out", "--markdown")
    files = files_in(tmp_path / "out")
    assert set(files) == {"README.md", "shop/decisions.md", "shop/archive.md", "global/documents/docs-guide.md"}
    assert all(f"({name})" in files["README.md"] for name in files.keys() - {"README.md"})
    assert all(
        part in files["shop/decisions.md"] for part in ("> We deploy on Fly.io.", "> We deploy on Fly.\n", "ops")
    )
    assert f"Replaced by: Memory {new}" in files["shop/archive.md"]
    assert files["global/documents/docs-guide.md"] == "# Guide\n"
    with pytest.raises(InvalidInputError, match="for reading"):
        bring_in(api, tmp_path / "out")


def test_names_stay_inside_the_folder_and_apart(api, tmp_path):
    projects = ["../up", "up", "/", "con", "readme.md", "😀" * 200, "é" * 200]
    for project in projects:
        api.save("A note.", project=project)
    for name in ("../../x", "X", "x"):
        api.load_document(name=name, text=name)
    files = files_in(write_out(api, tmp_path / "a" / "out", markdown=True))
    assert len({name.casefold() for name in files}) == len(files_in(tmp_path / "a")) == len(projects) + 4
    assert "con/notes.md" not in files


def test_text_stays_text_in_a_viewer(api, tmp_path):
    for text in ("<script>x</script>", "![a](http://127.0.0.1/a)", "```\n## open fence", "````\n<b>", "Last."):
        api.save(text, source="`<i>\n# a")
    page = MarkdownIt().render(files_in(write_out(api, tmp_path / "out", markdown=True))["global/notes.md"])
    assert page.count("<h2>") == 5 and not any(tag in page for tag in ("<script", "<img", "<b>", "<i>"))


def test_a_new_export_replaces_the_earlier_one_and_nothing_else(api, tmp_path):
    folder, slip = tmp_path / "out", api.save("A slip.", project="shop")
    api.save("Use tabs.")
    write_out(api, folder, markdown=True)
    (folder / "mine.md").write_text("Mine.")
    purge(api.ctx, [slip])
    assert set(files_in(write_out(api, folder))) == {"README.md", "global/notes.md", "mine.md"}
    (folder / "README.md").write_text("My own project.")
    with pytest.raises(InvalidInputError, match="neither an empty folder nor an earlier export"):
        write_out(api, folder)
