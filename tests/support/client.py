"""The official MCP client, callable from plain tests."""

import ssl
from contextlib import ExitStack, asynccontextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

# The servers speak plain HTTP, and each client would spend 0.1 s on loading the system's certificates.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class ToolError(Exception):
    """The server answered a call with an error."""


@asynccontextmanager
async def _http_client(url, token, options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=200, trust_env=False, verify=_NO_CERTIFICATES) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


class MemoryClient:
    """`target` is a URL or StdioServerParameters. Calls may come from many threads at once."""

    def __init__(self, target, token=None, **options):
        self._stack = ExitStack()
        self.portal = self._stack.enter_context(start_blocking_portal())
        session = _http_client(target, token, options) if isinstance(target, str) else Client(target, **options)
        try:
            self.mcp = self._stack.enter_context(self.portal.wrap_async_context_manager(session))
        except BaseException:
            self._stack.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def raw(self, tool, /, **arguments):
        return self.portal.call(self.mcp.call_tool, tool, arguments)

    def tools(self):
        return self.portal.call(self.mcp.list_tools).tools

    def call(self, tool, /, **arguments):
        result = self.raw(tool, **arguments)
        if result.is_error:
            raise ToolError(result.content[0].text)
        return result.structured_content

    def error(self, tool, /, **arguments):
        result = self.raw(tool, **arguments)
        assert result.is_error, f"{tool} succeeded: {result.structured_content}"
        return result.content[0].text

    def save(self, text, **arguments):
        return self.call("ingest_memory", text=text, wait=False, **arguments)["id"]

    def search(self, query, **arguments):
        return self.call("search_memories", query=query, **arguments)

    def ids(self, query, **arguments):
        return [hit["id"] for hit in self.search(query, **arguments)["results"]]

    def memory(self, memory_id, **arguments):
        return self.call("get_memories", ids=[memory_id], **arguments)["memories"][0]

    def stats(self, **arguments):
        return self.call("memory_stats", **arguments)
