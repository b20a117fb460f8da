from tests.support.scripted_provider import HANG, ScriptedProvider, sensible


def test_a_long_call_reports_progress(serve, connect, cleanup):
    provider = cleanup.enter_context(ScriptedProvider(HANG))
    client = connect(serve(**provider.environ("gemini")).url)
    beats = []

    async def on_progress(progress, total, message):
        beats.append(progress)
        if provider.requests:
            provider.reply = sensible
            provider.release()

    result = client.portal.call(
        lambda: client.mcp.call_tool("ingest_memory", {"text": "Deploys use Helm."}, progress_callback=on_progress)
    )
    assert result.structured_content["enriched"] and beats == sorted(set(beats)) != []
