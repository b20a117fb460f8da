"""Fixtures: a scratch home folder, and scratch git repositories."""

import subprocess

import pytest

from tests.support.homes import move_home


@pytest.fixture
def home(tmp_path, monkeypatch):
    return move_home(tmp_path / "home", monkeypatch)


@pytest.fixture
def git():
    def run(folder, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)

    return run


@pytest.fixture
def new_repo(tmp_path, git, monkeypatch):
    """new_repo("a/api") makes a repository and goes into it."""

    def make(name, remote=None):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        git(folder, "init")
        if remote:
            git(folder, "remote", "add", "origin", remote)
        monkeypatch.chdir(folder)
        return folder

    return make


@pytest.fixture
def repo(new_repo):
    return new_repo("shop")
