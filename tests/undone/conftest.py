import subprocess

import pytest


@pytest.fixture
def commit(git, repo, home, no_embedder):
    """commit(message, pay="text") writes pay.py and returns the hash. The repository starts with one on main."""

    def make(message, folder=repo, **files):
        for name, text in files.items():
            (folder / f"{name}.py").write_text(text)
        git(folder, "add", "-A")
        git(folder, "commit", "--allow-empty", "-m", message)
        return subprocess.check_output(["git", "-C", folder, "rev-parse", "HEAD"], text=True).strip()

    git(repo, "checkout", "-b", "main")
    make("Start", pay="import gateway\n")
    return make


@pytest.fixture
def marks(cli):
    """marks() gives each marked memory's mark by its first line, as a command in this folder sees it."""

    def listed(field="undone"):
        hits = cli("list", "--json", "--limit", 50).json()["results"]
        assert hits
        return {hit["text"].partition("\n")[0].removeprefix("Asked: "): hit[field] for hit in hits if field in hit}

    return listed


@pytest.fixture
def work(new_session, repo):
    """work(prompt, old, new) is a turn that edits pay.py. It goes on in `session`, or starts one."""

    def turn(prompt, old, new, session=None, branch="main", folder=repo):
        session = session or new_session(folder=folder)
        session.fields["gitBranch"] = branch
        session.prompt(prompt)
        file = folder / "pay.py"
        file.write_text(file.read_text().replace(old, new) if old else file.read_text() + new)
        session.tool("Edit", "Updated.", file_path=str(file), old_string=old, new_string=new)
        session.answer("The payment code is changed as you asked, and its tests pass.")
        return session

    return turn
