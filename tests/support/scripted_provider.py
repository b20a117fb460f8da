"""One HTTP server that speaks the published APIs of LM Studio (OpenAI's), Ollama and Gemini, as a test scripts it.

    with ScriptedProvider() as provider:
        environ = provider.environ("ollama")
        provider.reply = 500

A reply is the assistant's text, a dict (sent as JSON text), an HTTP status, a `Raw` response, a `Fault`, a tool
`Call`, or a function from the `Request` to one of those. The default, `sensible`, does each agent's job.
"""

import enum
import json
import re
import socket
import struct
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from tests.support.ports import reserved_port

API_KEY = "scripted-key"
ACCESS_TOKEN = "scripted-access-token"
SUMMARY = "Scripted summary"


class Fault(enum.Enum):
    HANG = "says nothing until `release` or the end of the test"
    DRIP = "sends a byte now and then, for ever"
    RESET = "resets the connection"
    FLOOD = "sends megabytes, for ever"


HANG, DRIP, RESET, FLOOD = Fault


@dataclass(frozen=True)
class Raw:
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


class Call:
    def __init__(self, tool: str, **arguments: Any) -> None:
        self.tool, self.arguments = tool, arguments


@dataclass(frozen=True)
class Request:
    """One request for a completion, in the same terms for every API."""

    api: str
    path: str
    model: str
    system: str
    prompt: str
    schema: dict | None
    headers: dict[str, str]
    body: dict

    @property
    def agent(self) -> str:
        return re.search(r"(Ingest|Query|Consolidate)Agent", self.system)[0]

    @property
    def tools(self) -> list[str]:
        offered = self.body.get("tools") or []
        return [one["name"] for tool in offered for one in tool.get("functionDeclarations") or [tool["function"]]]

    @property
    def tool_results(self) -> list[dict]:
        if self.api == "gemini":
            parts = [part for turn in self.body["contents"] for part in turn["parts"]]
            return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        return [json.loads(message["content"]) for message in self.body["messages"] if message["role"] == "tool"]

    @property
    def memories(self) -> dict[int, str]:
        """The first line of each memory in the prompt, by id."""
        lines = re.findall(r"^\[Memory (\d+)\] (?:\([^)]*\) )?(.*)", self.prompt, re.MULTILINE)
        return {int(number): text for number, text in lines}


def sensible(request: Request) -> dict:
    ids, texts = list(request.memories), list(request.memories.values())
    if request.agent == "QueryAgent":
        return {"answer": texts[0][:500], "sources": ids[:1]}
    if "list of rules" in request.system:
        lesson = re.findall(r"Agent: (.*)", request.prompt)[-1]
        return {"notes": [{"text": lesson[:300], "kind": "decision", "sources": ids[-1:]}]}
    if request.agent == "ConsolidateAgent":
        connection = {"from_id": ids[0], "to_id": ids[1], "relationship": "related"}
        return {"insight": f"Together: {texts[0][:250]} {texts[1][:250]}", "connections": [connection]}
    names = re.findall(r"(?<=[a-z] )[A-Z]\w+", request.prompt)[:3]
    fields = {"summary": SUMMARY, "entities": names, "topics": ["scripted"], "importance": 0.7}
    return fields | ({"text": "Scripted transcript"} if "attached file" in request.prompt else {})


class ScriptedProvider:
    def __init__(self, reply: Any = sensible) -> None:
        self.reply = reply
        # Used up one a request, before `reply`.
        self.queue: list[Any] = []
        self.models = ["first", "second"]
        # By path: what the server says about its models beyond their names.
        self.facts: dict[str, Any] = {}
        self.requests: list[Request] = []
        self._reservation = ExitStack()
        self.port = self._reservation.enter_context(reserved_port())
        self._released = threading.Event()
        self._server: ThreadingHTTPServer | None = None
        self.switch_on()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def environ(self, provider: str = "lmstudio", model: str = "first") -> dict[str, str]:
        """Settings that choose this provider and model, and point every provider here."""
        return {
            "MEMORY_PROVIDER": provider,
            "MODEL": model,
            # The first call also waits for ADK to load.
            "MEMORY_MODEL_WAIT": "120",
            "LMSTUDIO_API_BASE": f"{self.url}/v1",
            "LMSTUDIO_API_KEY": API_KEY,
            "OLLAMA_API_BASE": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_API_KEY": API_KEY,
        }

    def prompts(self) -> str:
        """Everything that the model was shown."""
        return "\n".join(f"{request.system}\n{request.prompt}" for request in self.requests)

    def release(self) -> None:
        """Let the requests that hang go on, with the reply that is set now."""
        released, self._released = self._released, threading.Event()
        released.set()

    def switch_on(self) -> None:
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.provider = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def switch_off(self) -> None:
        """Refuse connections, and keep the port from anyone else."""
        server, self._server = self._server, None
        self.release()
        if server:
            server.shutdown()
            server.server_close()

    def __enter__(self) -> "ScriptedProvider":
        return self

    def __exit__(self, *_: object) -> None:
        self.switch_off()
        self._reservation.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url, models = urlsplit(self.path), self.server.provider.models
        if url.path in self.server.provider.facts:
            self._send(Raw(200, self.server.provider.facts[url.path]))
        elif url.path == "/api/tags":
            self._send(Raw(200, {"models": [{"name": f"{name}:latest", "model": f"{name}:latest"} for name in models]}))
        elif url.path == "/v1/models":
            listing = {"object": "list", "data": [{"id": name, "object": "model"} for name in models]}
            self._send(self._refusal("lmstudio") or Raw(200, listing))
        elif url.path == "/v1beta/models":
            # One model a page, so that a client has to follow the tokens.
            page = int(parse_qs(url.query).get("pageToken", ["0"])[0])
            entries = [{"name": f"models/{name}", "supportedGenerationMethods": ["generateContent"]} for name in models]
            more = {"nextPageToken": str(page + 1)} if page + 1 < len(models) else {}
            self._send(self._refusal("gemini") or Raw(200, {"models": entries[page : page + 1]} | more))
        elif url.path == "/v1beta1/publishers/google/models":
            entries = [{"name": f"publishers/google/models/{name}"} for name in models]
            self._send(self._refusal("gemini") or Raw(200, {"publisherModels": entries}))
        else:
            self._send(Raw(200, {"error": f"Unexpected endpoint or method. (GET {url.path}). Returning 200 anyway"}))

    def do_POST(self) -> None:
        provider = self.server.provider
        content = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(content) < length:
            raise ConnectionResetError("The caller was killed in mid-request.")
        if self.path == "/api/show":
            shown = provider.facts.get(self.path, {"capabilities": ["completion", "tools"]})
            return self._send(shown if isinstance(shown, Raw) else Raw(200, shown))
        if self.path == "/token":
            return self._send(Raw(200, {"access_token": ACCESS_TOKEN, "expires_in": 3600, "token_type": "Bearer"}))
        request = _read(self.path, json.loads(content), {name.lower(): value for name, value in self.headers.items()})
        if request is None:
            return self._send(Raw(404, {"error": "Unexpected endpoint"}))
        released = provider._released
        reply = provider.queue.pop(0) if provider.queue else provider.reply
        provider.requests.append(request)
        reply = self._refusal(request.api) or _invalid(request) or (reply(request) if callable(reply) else reply)
        if reply is HANG:
            released.wait()
            reply = provider.reply(request) if callable(provider.reply) else provider.reply
            reply = RESET if reply is HANG else reply
        if isinstance(reply, Fault):
            return self._misbehave(reply, released)
        if isinstance(reply, int):
            reply = _error(request.api, reply, f"scripted failure {reply}")
        return self._send(reply if isinstance(reply, Raw) else Raw(200, _completion(request, reply)))

    def _refusal(self, api: str) -> Raw | None:
        given = self.headers["x-goog-api-key"] or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if api == "ollama" or given in (API_KEY, ACCESS_TOKEN, "lm-studio"):
            return None
        if api == "gemini":
            return _error(api, 400, "API key not valid. Please pass a valid API key.")
        return _error(api, 401, "Invalid API Key")

    def _misbehave(self, fault: Fault, released: threading.Event) -> None:
        if fault is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"padding": "')
        while not released.wait(0.05 if fault is DRIP else 0):
            self.wfile.write(b"x" if fault is DRIP else b"x" * 65536)

    def _send(self, response: Raw) -> None:
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in ({"Content-Type": "application/json"} | response.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        try:
            super().handle()
        except OSError:
            self.close_connection = True

    def log_message(self, *_: object) -> None:
        pass


def _read(path: str, body: dict, headers: dict[str, str]) -> Request | None:
    if found := re.search(r"/models/([^/:]+):generateContent$", path):
        system = "".join(part["text"] for part in body["systemInstruction"]["parts"])
        prompt = "".join(part.get("text", "") for content in body["contents"] for part in content["parts"])
        config = body.get("generationConfig", {})
        schema = config.get("responseJsonSchema") or config.get("responseSchema")
        return Request("gemini", path, found[1], system, prompt, schema, headers, body)
    if path not in ("/v1/chat/completions", "/api/chat"):
        return None
    system = "".join(str(message["content"]) for message in body["messages"] if message["role"] == "system")
    prompt = "".join(str(message["content"]) for message in body["messages"] if message["role"] == "user")
    if path == "/api/chat":
        return Request("ollama", path, body["model"], system, prompt, body.get("format"), headers, body)
    schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
    return Request("lmstudio", path, body["model"], system, prompt, schema, headers, body)


def _invalid(request: Request) -> Raw | None:
    """What the real servers refuse."""
    if (request.body.get("response_format") or {}).get("type") == "json_object":
        return Raw(400, {"error": "'response_format.type' must be 'json_schema' or 'text'"})
    if request.api == "ollama" and any(
        isinstance(message.get("content"), list) for message in request.body["messages"]
    ):
        return _error("ollama", 400, "json: cannot unmarshal array into Go struct field of type string")
    if request.api == "gemini" and request.tools and request.schema:
        return _error("gemini", 400, "Function calling with a response mime type: 'application/json' is unsupported")
    return None


def _error(api: str, status: int, message: str) -> Raw:
    return Raw(status, {"error": message if api == "ollama" else {"code": status, "message": message}})


def _completion(request: Request, reply: str | dict | Call) -> dict:
    call = reply if isinstance(reply, Call) else None
    text = "" if call else reply if isinstance(reply, str) else json.dumps(reply)
    if request.api == "gemini":
        part = {"text": text}
        if call:
            part = {"functionCall": {"name": call.tool, "args": call.arguments}, "thoughtSignature": "c2lnbmVk"}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}
    message = {"role": "assistant", "content": text}
    if call:
        arguments = call.arguments if request.api == "ollama" else json.dumps(call.arguments)
        function = {"name": call.tool, "arguments": arguments}
        message["tool_calls"] = [{"id": f"call_{len(request.tool_results)}", "type": "function", "function": function}]
    if request.api == "ollama":
        counts = {"prompt_eval_count": 1, "eval_count": 1}
        return {"model": request.model, "message": message, "done": True, "done_reason": "stop"} | counts
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": request.model,
        "choices": [{"index": 0, "finish_reason": "tool_calls" if call else "stop", "message": message}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
