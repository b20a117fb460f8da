"""A person's checkout of the project shop, with the store that they use."""

import subprocess
from dataclasses import replace

from agent_memory.checkout.repository import Repository
from agent_memory.memory.sharing.sync import share, sync
from agent_memory.schemas.sharing import ShareRequest, SyncRequest


class Clone:
    def __init__(self, api, root):
        self.api, self.root, self.folder = api, root, root / ".agent-memory"

    def git(self, *words, check=True):
        command = ["git", "-C", self.root, "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
        return subprocess.run(command, check=check, capture_output=True, text=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Change")

    def pull(self, other):
        return self.git("pull", "--no-rebase", "--no-edit", other.root, "main", check=False).returncode == 0

    def add(self, text, **arguments):
        """Saves and shares it."""
        self.share(ids=(memory_id := self.api.save(text, project="shop", **arguments)))
        return memory_id

    def share(self, **arguments):
        return self._run(share, ShareRequest.of(project="shop", **arguments))

    def sync(self, **arguments):
        return self._run(sync, SyncRequest.of(project="shop", **arguments))

    def actions(self, **arguments):
        return [change.action for change in self.sync(**arguments).changes]

    def files(self):
        return {path: path.read_bytes() for path in sorted(self.folder.rglob("*.md"))}

    def file(self, words):
        [path] = [path for path, data in self.files().items() if words.encode() in data]
        return path

    def edit(self, old, new):
        path = self.file(old)
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
        return path

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def texts(self):
        return sorted(self.api.texts("", project="shop", limit=50))

    def _run(self, use_case, request):
        return use_case(replace(self.api.ctx, user_confirmed=True), request, Repository(str(self.root.resolve())))
