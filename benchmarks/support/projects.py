"""A real project as its developers have it: a checkout, and the sessions that its repository publishes."""

import hashlib
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.faithfulness import transcripts
from benchmarks.support.scratch import settings_in
from benchmarks.support.server import environment

# As `install` writes it. `python -m` takes longer to start.
PROGRAM = Path(sys.executable).with_name("agent-memory")


@dataclass(frozen=True)
class Project:
    """Its store, its client's settings and its checkout are all in one folder."""

    folder: Path
    port: int

    @property
    def root(self) -> Path:
        return self.folder / "project"

    @property
    def settings(self) -> dict[str, str]:
        homes = {name: str(self.folder / name) for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")}
        return settings_in(self.folder) | homes | {"MEMORY_MCP_PORT": str(self.port)}

    @property
    def sessions(self) -> Path:
        return Path(self.settings["CLAUDE_CONFIG_DIR"], "projects", re.sub("[^A-Za-z0-9]", "-", str(self.root)))

    def check_out(self, repository: Path, most_sessions: int) -> int:
        """With its newest Claude Code sessions, as if they had been held here. Returns their number."""
        subprocess.run(["git", "clone", "--quiet", "--shared", repository, self.root], check=True)
        self.sessions.mkdir(parents=True)
        own = [path for client, path in transcripts(repository, self.sessions) if client == "claude"][-most_sessions:]
        for path in self.sessions.iterdir():
            content = path.read_bytes()
            path.unlink()
            if path in own and (held_in := re.search(rb'"cwd": ?"([^"]+)"', content)):
                path.write_bytes(content.replace(held_in[1], json.dumps(str(self.root))[1:-1].encode()))
        return len(own)

    def run(self, *words: object, **options: Any) -> str:
        command, environ = [PROGRAM, *map(str, words)], environment(self.settings)
        done = subprocess.run(command, env=environ, cwd=self.root, capture_output=True, text=True, **options)
        if done.returncode:
            raise SystemExit(f"`agent-memory {words[0]}` failed: {done.stderr}")
        return done.stdout

    def git(self, *words: str) -> list[str]:
        return subprocess.check_output(["git", *words], cwd=self.root, text=True).splitlines()

    def tasks(self) -> list[str]:
        """The subjects of its commits, the newest first."""
        return [one for one in dict.fromkeys(self.git("log", "--no-merges", "--format=%s")) if one.count(" ") > 3]

    def lines(self) -> list[tuple[str, str]]:
        """Files that were often changed, each with a line that it has once."""
        changed = Counter(self.git("log", "-500", "--no-merges", "--format=", "--name-only"))
        found = []
        for name, _ in changed.most_common():
            if (path := self.root / name).is_file() and path.stat().st_size < 40_000 and name.count("/"):
                text = path.read_text("utf-8", "replace")
                own = [line.strip() for line in text.splitlines() if len(line.strip()) > 30]
                found += [(name, line) for line in own[len(own) // 2 :][:1] if text.count(line) == 1]
        return sorted(found, key=lambda pair: hashlib.sha256(pair[0].encode()).digest())
