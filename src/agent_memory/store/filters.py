"""Which rows a read may return. Every query on memories starts from one of these conditions."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from pydantic_core import to_json
from sqlalchemy import ColumnElement, and_, case, column, exists, func, or_, select, text, true

from agent_memory.records import ACTIVITY_KINDS, GLOBAL, TRUST_LEVELS, Access, Kind, Role, Trust
from agent_memory.store.tables import documents, memories, passages, tags, versions

Condition = ColumnElement[bool]
# A list passed as one parameter: SQLAlchemy spends 2 microseconds on each item of an IN, and each length is a new
# statement for the database. A JSON object's keys are the one form of list that both back ends read with the same SQL.
ID_LIST = text("SELECT CAST(key AS BIGINT) AS item FROM json_each(:items)").columns(column("item"))
OTHER_ID_LIST = text("SELECT CAST(key AS BIGINT) AS item FROM json_each(:others)").columns(column("item"))
TERM_LIST = text("SELECT key AS item FROM json_each(:items)").columns(column("item"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Filters:
    """Which memories a read may return."""

    # None sees every project; a name sees that project and global memories, or with `only_project` that one alone.
    project: str | None = None
    only_project: bool = False
    roles: tuple[Role, ...] = ()
    kind: Kind | None = None
    tags: tuple[str, ...] = ()
    source: str | None = None
    session: str | None = None
    besides_session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    as_of: datetime | None = None
    min_trust: Trust | None = None
    pinned: bool | None = None
    library: str | None = None
    version: str | None = None
    include_inactive: bool = False

    @property
    def only_activity(self) -> bool:
        return self.roles == ("activity",) or self.kind in ACTIVITY_KINDS

    def covers(self, project: str, role: str) -> bool:
        """Whether a memory of this project and role could pass."""
        in_project = self.project in (None, project) or (project == GLOBAL and not self.only_project)
        return in_project and (not self.roles or role in self.roles)


def permitted(access: Access) -> Condition:
    """The memories that the caller's token may access."""
    return true() if access.projects is None else memories.c.project.in_(sorted(access.projects))


def in_scope(access: Access, project: str | None, *, only_project: bool = False) -> Condition:
    """A project's memories and the global ones, in any state; with no project, all that are permitted."""
    if project is None:
        return permitted(access)
    return and_(permitted(access), memories.c.project.in_([project] if only_project else [project, GLOBAL]))


def visible_memories(access: Access, filters: Filters) -> Condition:
    if filters.as_of is None:
        return and_(*_field_filters(access, filters), _state_filter(filters))
    valid = or_(_current_text_valid(filters, filters.as_of), _past_text_valid(filters.as_of))
    return and_(*_field_filters(access, filters), _state_filter(filters), valid)


def visible_passages(access: Access, filters: Filters) -> Condition:
    """For `passages` joined to `memories`: the present text, or with `as_of` the text of that time."""
    valid: Condition = passages.c.revision == memories.c.revision
    if filters.as_of is not None:
        valid = or_(
            and_(valid, _current_text_valid(filters, filters.as_of)),
            _past_text_valid(filters.as_of, versions.c.revision == passages.c.revision),
        )
    return and_(*_field_filters(access, filters), _state_filter(filters), valid)


def list_parameter(items: Iterable[int] | Iterable[str], name: str = "items") -> dict[str, str]:
    """The parameters of a statement that contains one of the lists."""
    return {name: to_json(dict.fromkeys(items, 0)).decode()}


def unindexed(where: Condition) -> Condition:
    """The condition in a form that uses no index. SQLite would scan a project's index rather than a list of ids."""
    return case((where, 1), else_=0) == 1


def _state_filter(filters: Filters) -> Condition:
    if filters.include_inactive:
        return memories.c.state != "invalidated"
    if filters.as_of is None:
        return memories.c.state == "current"
    # A forgotten memory is hidden at every point in time. A superseded, merged or expired one was valid once.
    return memories.c.state.in_(["current", "superseded", "merged", "expired"])


def _current_text_valid(filters: Filters, moment: datetime) -> Condition:
    begin = memories.c.occurred_at <= moment
    if filters.include_inactive:
        return begin
    return and_(begin, or_(memories.c.ended_at.is_(None), memories.c.ended_at > moment))


def _past_text_valid(moment: datetime, *more: Condition) -> Condition:
    covers = and_(versions.c.valid_from <= moment, versions.c.valid_until > moment)
    return exists().where(versions.c.memory_id == memories.c.id, covers, *more).correlate_except(versions)


def _field_filters(access: Access, filters: Filters) -> list[Condition]:
    column = memories.c
    conditions = [in_scope(access, filters.project, only_project=filters.only_project)]
    equal = {"kind": filters.kind, "session": filters.session, "pinned": filters.pinned}
    conditions += [column[name] == value for name, value in equal.items() if value is not None]
    if access.author is not None:
        # A preference that was learnt from a teammate's sessions is theirs alone.
        conditions.append(or_(column.role != "insight", column.kind != "preference", column.author == access.author))
    if filters.besides_session is not None:
        conditions.append(column.session.is_distinct_from(filters.besides_session))
    if filters.roles:
        conditions.append(column.role.in_(filters.roles))
    if filters.source is not None:
        # A repo's name alone matches each of its branches.
        repo = f"{filters.source}@"
        conditions.append(or_(column.source == filters.source, func.substr(column.source, 1, len(repo)) == repo))
    if filters.since is not None:
        conditions.append(column.occurred_at >= filters.since)
    if filters.until is not None:
        conditions.append(column.occurred_at <= filters.until)
    if filters.min_trust is not None:
        conditions.append(column.trust.in_(TRUST_LEVELS[TRUST_LEVELS.index(filters.min_trust) :]))
    conditions += [column.id.in_(select(tags.c.memory_id).where(tags.c.tag == tag)) for tag in filters.tags]
    for label, value in ((documents.c.library, filters.library), (documents.c.version, filters.version)):
        if value is not None:
            conditions.append(
                column.id.in_(select(documents.c.memory_id).where(func.lower(label) == func.lower(value)))
            )
    return conditions
