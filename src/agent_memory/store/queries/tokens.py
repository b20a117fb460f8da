"""Rows of `tokens`."""

from dataclasses import asdict, fields, replace

from sqlalchemy import bindparam, delete, select, update

from agent_memory.records import Token, now
from agent_memory.store.backend import Tx
from agent_memory.store.tables import tokens

_SELECT = select(*(tokens.c[field.name] for field in fields(Token)))
_VALID = _SELECT.where(tokens.c.digest == bindparam("digest"), tokens.c.revoked_at.is_(None))
_ANY = select(tokens.c.id).limit(1)


def insert(tx: Tx, token: Token, digest: str) -> Token:
    values = asdict(token) | {"digest": digest}
    del values["id"]
    return replace(token, id=tx.execute(tokens.insert().returning(tokens.c.id), values).scalar_one())


def list_all(tx: Tx) -> list[Token]:
    return [Token(**row._mapping) for row in tx.execute(_SELECT.order_by(tokens.c.id))]


def any_issued(tx: Tx) -> bool:
    """Revoked ones count: revoking the last token must not open the server to all."""
    return bool(tx.run(_ANY))


def valid(tx: Tx, digest: str) -> Token | None:
    row = tx.execute(_VALID, {"digest": digest}).first()
    return Token(**row._mapping) if row else None


def revoke(tx: Tx, token: Token) -> None:
    tx.execute(update(tokens).where(tokens.c.id == token.id).values(revoked_at=now()))


def remove_revoked(tx: Tx) -> int:
    return tx.execute(delete(tokens).where(tokens.c.revoked_at.is_not(None))).rowcount


def grant_calls(tx: Tx, token: Token, minute: int, wanted: int) -> int:
    """Reserve up to `wanted` of the calls that the token has left in this minute."""
    by_id = tokens.c.id == token.id
    row = tx.execute(select(tokens.c.minute, tokens.c.granted).where(by_id).with_for_update()).first()
    if row is None:
        return 0
    # A replica whose clock is behind joins the later minute, and does not start the count again.
    used: int = row.granted if row.minute >= minute else 0
    granted = min(wanted, token.calls_per_minute - used)
    tx.execute(update(tokens).where(by_id).values(minute=max(minute, row.minute), granted=used + granted))
    return granted
