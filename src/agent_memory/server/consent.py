"""Asking the user, by MCP elicitation, before trust is raised."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import mcp_types as types
from anyio import from_thread
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import is_version_at_least

from agent_memory import operations
from agent_memory.memory.context import Context
from agent_memory.memory.curate.maintain import to_promote
from agent_memory.records import Memory
from agent_memory.schemas.curate import MaintainRequest

Call = ServerRequestContext[Any]
# From this version on a question is a tool's result, and the client calls again with the answer.
_INPUT_REQUIRED_SINCE = "2026-07-28"
_SCHEMA = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "I vouch for this", "default": True}},
}
_SHOWN_CHARS = 2000
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def ask_before_promoting(
    call: Call, params: types.CallToolRequestParams, ctx: Context
) -> Context | types.InputRequiredResult:
    """Without a yes the call goes on unconfirmed, and its reply names the command that a person can run."""
    request = operations.checked_request(operations.MAINTAIN, ctx, params.arguments or {})
    if request.action != "promote" or not request.apply or not _can_ask(call):
        return ctx
    with ctx.read() as tx:
        found = to_promote(tx, request)
    if not found:
        return ctx
    if is_version_at_least(call.protocol_version, _INPUT_REQUIRED_SINCE):
        # An answer counts only for the texts that were shown.
        key = _fingerprint(found)
        if (answer := (params.input_responses or {}).get(key)) is None:
            form = types.ElicitRequestFormParams(message=_question(found), requested_schema=_SCHEMA)
            return types.InputRequiredResult(input_requests={key: types.ElicitRequest(params=form)})
        return replace(ctx, user_confirmed=_is_yes(answer))
    return replace(ctx, user_confirmed=call.session.can_send_request and _ask_now(call, ctx, request, found))


def _ask_now(call: Call, ctx: Context, request: MaintainRequest, found: Sequence[Memory]) -> bool:
    """Older clients are asked in the middle of the call, which only stdio can carry."""
    try:
        answer = from_thread.run(call.session.elicit_form, _question(found), _SCHEMA, call.request_id)
    except MCPError:
        return False
    with ctx.read() as tx:
        return _is_yes(answer) and _fingerprint(to_promote(tx, request)) == _fingerprint(found)


def _can_ask(call: Call) -> bool:
    """A client that names no mode means forms."""
    declared = call.session.client_capabilities
    modes = declared.elicitation if declared else None
    return modes is not None and (modes.form is not None or modes.url is None)


def _is_yes(answer: object) -> bool:
    accepted = isinstance(answer, types.ElicitResult) and answer.action == "accept"
    return accepted and (getattr(answer, "content", None) or {}).get("confirm", True) is True


def _fingerprint(found: Sequence[Memory]) -> str:
    return "promote-" + hashlib.sha256(repr([(m.id, m.revision, m.text) for m in found]).encode()).hexdigest()[:16]


def _question(found: Sequence[Memory]) -> str:
    lines = ["An agent asks you to vouch for these memories, which gives them the highest trust."]
    for memory in found:
        text = _UNPRINTABLE.sub(" ", memory.text)
        cut = f" … ({len(text):,} characters; see `agent-memory show {memory.id}`)" if len(text) > _SHOWN_CHARS else ""
        lines.append(f"[Memory {memory.id}, {memory.trust}] {text[:_SHOWN_CHARS]}{cut}")
    return "\n\n".join(lines)
