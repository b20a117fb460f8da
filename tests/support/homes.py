"""A scratch home folder, so that no test reads or writes the real one's settings."""

import os

from huggingface_hub import constants

_DROPPED = ("XDG_", "CLAUDE", "CODEX", "COPILOT_", "OPENCODE_", "ANTHROPIC_", "GIT_", "DBUS_", "ZDOTDIR")


def move_home(folder, monkeypatch):
    folder.mkdir()
    for name in [name for name in os.environ if name.startswith(_DROPPED)]:
        monkeypatch.delenv(name)
    # The embedding model stays where it was downloaded to.
    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    return folder


def stand_in(folder, name, monkeypatch, script=""):
    """Put a program first on the PATH that notes each call in the returned file, and then runs `script`."""
    folder.mkdir(exist_ok=True)
    calls = folder / f"{name}.calls"
    calls.touch()
    (folder / name).write_text(f'#!/bin/sh\necho "$*" >> "$0.calls"\n{script}\n')
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return calls
