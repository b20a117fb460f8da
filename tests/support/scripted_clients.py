"""The model APIs of Anthropic, OpenAI and Google as a test scripts them, so that the clients run with no account."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LONG = "fill-the-context"


class ScriptedModel(ThreadingHTTPServer):
    """`queue` holds the model's next turns: a text, or a tool's name and input. After them it gives `otherwise`.

    A request without `prompt`, where that is set, is a sub-agent's and is answered from `sub_agent`. A call that has
    LONG in it reports a context that is full.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.queue = []
        self.prompt, self.sub_agent = "", []
        # A text, or an HTTP status.
        self.otherwise = "Done."
        self.requests = []
        # When each request came that offered tools.
        self.asked_at = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def claude_variables(model):
    """With these, Claude Code calls that model and nothing else."""
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    scripted = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted", "MCP_TIMEOUT": "120000"}
    return dict.fromkeys((*quiet, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"), "1") | scripted


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if not (events := next((own for end, own in _APIS.items() if path.endswith(end)), None)):
            return self.send_error(404)
        self.server.requests.append(request)
        self.server.asked_at += [time.perf_counter()] if _has_tools(request) else []
        queue = self.server.queue if self.server.prompt in json.dumps(request) else self.server.sub_agent
        turn = queue.pop(0) if queue and _has_tools(request) else self.server.otherwise
        if isinstance(turn, int):
            return self.send_error(turn)
        if path.endswith(":generateContent"):
            return self._summarise()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in events(turn, request.get("model"), len(self.server.requests)):
            named = f"event: {kind}\n" if kind else ""
            self.wfile.write(f"{named}data: {json.dumps({'type': kind} | fields if kind else fields)}\n\n".encode())
        return None

    def _summarise(self):
        """Gemini CLI asks for nothing else without a stream."""
        [(_, reply)] = _google("<state_snapshot>Done.</state_snapshot>", "", 0)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def _has_tools(request):
    """A request without any is for a title or a summary. In code mode, Codex lists them in its input."""
    return request.get("tools") or any("tools" in item for item in request.get("input", ()))


def _tokens(turn):
    return 900_000 if LONG in str(turn) else 10


def _anthropic(turn, model, number):
    if isinstance(turn, str):
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": turn[0], "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(turn[1])}, "tool_use"
    usage = {"input_tokens": _tokens(turn), "output_tokens": 10}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield "message_start", {"message": message | {"usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def _openai(turn, model, number):
    if isinstance(turn, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn}]}
    elif isinstance(turn[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": turn[0], "input": turn[1]}
    else:
        namespace, _, name = turn[0].rpartition(".")
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": json.dumps(turn[1])}
        item |= {"namespace": namespace} if namespace else {}
    usage = {"input_tokens": _tokens(turn), "output_tokens": 10, "total_tokens": _tokens(turn) + 10}
    yield "response.created", {"response": {"id": f"resp_{number}"}}
    yield "response.output_item.done", {"item": item | {"id": f"item_{number}"}}
    yield "response.completed", {"response": {"id": f"resp_{number}", "usage": usage}}


def _google(turn, model, number):
    part = {"text": turn} if isinstance(turn, str) else {"functionCall": {"name": turn[0], "args": turn[1]}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield None, {"candidates": [candidate], "usageMetadata": {"promptTokenCount": _tokens(turn)}}


_APIS = {
    "/v1/messages": _anthropic,
    "/responses": _openai,
    ":streamGenerateContent": _google,
    ":generateContent": _google,
}
