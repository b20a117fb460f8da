import pytest

from agent_memory.memory.documents import inbox, media


@pytest.fixture
def short_waits(monkeypatch):
    """The inbox and the media queue are polled, and files count as finished, without seconds of waiting."""
    monkeypatch.setattr(inbox, "QUIET_SECONDS", 0.2)
    monkeypatch.setattr(inbox, "_POLL_SECONDS", 0.1)
    monkeypatch.setattr(inbox, "_MAX_CPU_FRACTION", 1)
    monkeypatch.setattr(media, "_IDLE_SECONDS", 0.1)
