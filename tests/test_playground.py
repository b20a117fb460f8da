import sys

import pytest
from starlette.testclient import TestClient

from tests.support.pages import ROOT
from tests.support.samples import NOTE, QUESTION
from tests.support.scripted_provider import SUMMARY, Call

pytestmark = pytest.mark.usefixtures("provider")
OTHER = "Blurry thumbnails were traced to Imgproxy's quality setting."


def test_adk_web_runs_the_servers_agents_with_their_tools_and_stores_nothing(api, exported, provider, monkeypatch):
    from google.adk.cli.fast_api import get_fast_api_app

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("ADK_DISABLE_LOAD_DOTENV", "1")
    saved, _ = api.save(NOTE), api.save("The warehouse belongs to Priya.")
    api.save("Move payroll to Zurich", kind="commit")
    before = api.memory_stats()
    app = get_fast_api_app(agents_dir=str(ROOT / "agents"), web=False, use_local_storage=False)
    web = TestClient(app, base_url="http://127.0.0.1")

    def events(agent, text):
        session = web.post(f"/apps/{agent}/users/me/sessions").json()["id"]
        message = {"role": "user", "parts": [{"text": text}]}
        sent = {"appName": agent, "userId": "me", "sessionId": session, "newMessage": message}
        return web.post("/run", json=sent).json()

    def say(agent, text):
        return events(agent, text)[-1]["content"]["parts"][0]["text"].rpartition("would keep")[2]

    assert web.get("/list-apps").json() == ["memory_consolidate", "memory_distil", "memory_ingest", "memory_query"]
    assert SUMMARY in say("memory_ingest", NOTE)
    assert f"12 hours. [Memory {saved}]" in say("memory_query", QUESTION)
    assert "Together" in say("memory_consolidate", f"{NOTE}\n{OTHER}")
    assert OTHER in say("memory_distil", f"Asked: why?\nAnswer: {OTHER}")
    provider.queue = [Call("search_memories", query="warehouse"), "Ask Priya [Memory 2].", "No."]
    called, found, *_, verdict = (event["content"]["parts"][0] for event in events("memory_query", QUESTION))
    assert called["functionCall"]["name"] == "search_memories" and "Priya" in str(found["functionResponse"])
    assert "citations=(2,)" in verdict["text"] and "unusable" in say("memory_ingest", NOTE)
    monkeypatch.setenv("MEMORY_PROVIDER", "gemini")
    assert "MEMORY_SEND_SESSIONS" in say("memory_query", "What about Zurich?") and "Zurich" not in provider.prompts()
    assert "MEMORY_SEND_SESSIONS" in say("memory_distil", OTHER)
    provider.switch_off()
    assert "cannot be reached" in say("memory_ingest", NOTE) and api.memory_stats() == before
