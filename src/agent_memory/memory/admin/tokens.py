"""Bearer tokens: making, revoking and checking them, and limiting their calls per minute across replicas."""

import secrets
import threading
import time
from dataclasses import dataclass, field

from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.records import Token, now
from agent_memory.schemas.admin import TokenRequest
from agent_memory.store import Store
from agent_memory.store.queries import tokens
from agent_memory.store.queries.memories import digest

# Lets redaction, and secret scanners, recognise one.
_PREFIX = "amem_"
# A replica reserves a minute's calls in this many blocks, so that few calls pay for a write.
_BLOCKS_PER_MINUTE = 30


@dataclass(slots=True)
class _Allowance:
    minute: int = 0
    left: int = 0
    exhausted: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


def create_token(ctx: Context, request: TokenRequest) -> tuple[Token, str]:
    """The token and its secret, which is not kept and cannot be shown again."""
    # 192 random bits cannot be guessed, so a slow password hash would add nothing.
    secret = _PREFIX + secrets.token_hex(24)
    token = Token(
        id=0,
        name=request.name,
        projects=request.projects and tuple(sorted(set(request.projects))),
        can_write=not request.read_only,
        calls_per_minute=request.calls_per_minute,
        created_at=now(),
    )
    with ctx.write() as tx:
        if any(other.name == token.name and not other.revoked_at for other in tokens.list_all(tx)):
            raise InvalidInputError(f"A token named {token.name!r} exists. Revoke it first, or choose another name.")
        return tokens.insert(tx, token, digest(secret)), secret


def list_tokens(ctx: Context) -> list[Token]:
    with ctx.read() as tx:
        return tokens.list_all(tx)


def revoke_token(ctx: Context, name: str) -> None:
    with ctx.write() as tx:
        named = [token for token in tokens.list_all(tx) if token.name == name and not token.revoked_at]
        if not named:
            raise NotFoundError(f"No valid token is named {name!r}. See `agent-memory token list`.")
        tokens.revoke(tx, named[0])


def prune_tokens(ctx: Context) -> int:
    with ctx.write() as tx:
        return tokens.remove_revoked(tx)


def tokens_in_use(ctx: Context) -> bool:
    with ctx.read() as tx:
        return tokens.any_issued(tx)


def authenticate(ctx: Context, secret: str) -> Token | None:
    """Asks the store each time, so that revoking takes effect at once on every replica."""
    with ctx.read() as tx:
        return tokens.valid(tx, digest(secret))


class RateLimiter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._allowances: dict[int, _Allowance] = {}

    def seconds_to_wait(self, token: Token) -> int:
        """Count a call, and return 0 if it may go ahead."""
        allowance = self._allowances.setdefault(token.id, _Allowance())
        with allowance.lock:
            minute, second = divmod(int(time.time()), 60)
            if allowance.minute != minute:
                allowance.minute, allowance.left, allowance.exhausted = minute, 0, False
            if not allowance.left and not allowance.exhausted:
                allowance.left, allowance.exhausted = self._reserve(token, minute)
            if not allowance.left:
                return 60 - second
            allowance.left -= 1
            return 0

    def _reserve(self, token: Token, minute: int) -> tuple[int, bool]:
        """Reserve more calls. Returns how many, and whether they are the last for this minute."""
        if not self._store.backend.shared:
            # With no replicas to agree with, a read need never wait for a write.
            return token.calls_per_minute, True
        with self._store.claim() as tx:
            granted = tokens.grant_calls(tx, token, minute, max(1, token.calls_per_minute // _BLOCKS_PER_MINUTE))
        return granted, not granted
