"""The methods that hooks call, which are no tools and fail as JSON-RPC errors."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import anyio

from agent_memory.deferred import Deferred
from agent_memory.errors import AgentMemoryError, InvalidInputError, NotFoundError
from agent_memory.hooks import (
    BRIEF_METHOD,
    CAPTURE_METHOD,
    FAILURE_METHOD,
    FILE_METHOD,
    LAST_WRITE_METHOD,
    RECALL_METHOD,
)
from agent_memory.logs import describe_bug
from agent_memory.schemas.base import Reply
from agent_memory.schemas.fields import Request
from agent_memory.schemas.recall import BriefRequest, FileRequest, LastWriteRequest, RecallRequest
from agent_memory.schemas.sessions import CaptureRequest, FailureRequest
from agent_memory.server.auth import Caller

log = logging.getLogger(__name__)

_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603
ResultT = TypeVar("ResultT")
HOOK_METHODS: dict[str, tuple[type[Request], Deferred]] = {
    BRIEF_METHOD: (BriefRequest, Deferred("sharing.session_start:brief_after_taking_in")),
    RECALL_METHOD: (RecallRequest, Deferred("recall.brief:recall")),
    FILE_METHOD: (FileRequest, Deferred("recall.brief:recall_file")),
    FAILURE_METHOD: (FailureRequest, Deferred("recall.brief:recall_failure")),
    CAPTURE_METHOD: (CaptureRequest, Deferred("sessions.capture:capture")),
    LAST_WRITE_METHOD: (LastWriteRequest, Deferred("recall.brief:last_write")),
}


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


async def answer_hook(caller: Caller, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    request, use_case = HOOK_METHODS[method]

    def work() -> Reply:
        reply: Reply = use_case(caller.context(), caller.shared.under_present_name(request.parse(arguments)))
        return reply

    return (await in_thread(work)).structured()


async def in_thread(work: Callable[[], ResultT]) -> ResultT:
    """A failure becomes an error that names its cause."""
    try:
        return await anyio.to_thread.run_sync(work)
    except (InvalidInputError, NotFoundError) as error:
        raise RpcError(_INVALID_PARAMS, str(error)) from None
    except AgentMemoryError as error:
        raise RpcError(_INTERNAL_ERROR, str(error)) from None
    except Exception as error:
        log.error("A request failed: %s", describe_bug(error))
        raise RpcError(_INTERNAL_ERROR, f"This is a bug ({describe_bug(error)}). Please report it.") from None
