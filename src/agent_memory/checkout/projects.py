"""Which project a folder belongs to. Hooks, tools and commands all ask here.

Settings get copied between repositories, so a project name in them is only a request. It is refused if an unrelated
repository on this machine had that name first. Each answer is recorded in projects.json, so git runs only once.
"""

import itertools
import os
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from agent_memory.checkout.identity import Checkout, Comparison, remote_address
from agent_memory.checkout.mcp_json import McpEntry, nearest_entry
from agent_memory.checkout.repository import GLOBAL_NAME, Repository, default_project, find_repository
from agent_memory.state import locked, read_state, state_folder, write_state

# Leaves room for a suffix within the limit on names.
_NAME_CHARS = 90
_MAX_EARLIER_FOLDERS = 10


@dataclass(frozen=True, slots=True)
class Found:
    # "global" outside a repository.
    name: str
    # From the nearest .mcp.json.
    url: str | None = None
    # For the user, when the folder was kept apart from another project.
    notice: str | None = None


def find_project(folder: Path, named: str | None = None, environ: Mapping[str, str] = os.environ) -> Found:
    """`named` is the `--project` of a hook in the repository's settings, and `environ` is the session's."""
    repository = find_repository(folder)
    entry = nearest_entry(folder, repository, environ)
    asked = _key(named or entry.project)
    if repository:
        outer = repository.outermost
        root_entry = nearest_entry(outer.root, outer, environ)
        checkout = _look_up(outer, root_entry, None if entry.folder and entry != root_entry else asked)
        if asked and asked not in (*checkout.names, *checkout.refused):
            # The settings are a subfolder's or a submodule's. A submodule has a claim of its own to the name.
            owner = find_repository(entry.folder or folder) or outer
            checkout = _look_up(owner, root_entry if owner.main == outer.main else entry, asked)
    elif entry.folder and entry.project:
        checkout = _look_up(entry.folder, entry, asked)
    else:
        return Found(asked or GLOBAL_NAME, entry.url)
    name = asked if asked and asked in checkout.names else checkout.project
    return Found(name, entry.url, _notice(checkout) if name == checkout.project else None)


def install_project(
    place: Repository | Path, chosen: str | None, entry: McpEntry, *, dry_run: bool = False
) -> tuple[str, str | None]:
    """Record an installation, and return its project and a notice. A name that the user chose is never refused."""
    if isinstance(place, Repository) and (outer := place.outermost) is not place:
        # A submodule belongs to the repository around it, unless it is given another name.
        outer_project = find_project(Path(outer.root)).name
        if (chosen or _key(entry.project)) in (None, outer_project):
            place, chosen = outer, outer_project
    with _editing(save=not dry_run) as registry:
        checkout = registry.register(Checkout.at(place), entry, None)
        if chosen:
            checkout.granted = sorted({*checkout.names, chosen})
            checkout.project = chosen
        notice = None if chosen else _notice(checkout, suggest_install=False)
        checkout.installed, checkout.refused = True, []
    return checkout.project, notice


def record_aliases(aliases: Mapping[str, str]) -> None:
    """Note a store's renamed projects, so that no other repository takes the old name or the new one."""
    if not aliases.items() <= _Registry.load().aliases.items():
        with _editing() as registry:
            kept = {old: new for old, new in registry.aliases.items() if old not in aliases.values()}
            registry.aliases = kept | dict(aliases)


def project_of_client(name: str, client: tuple[str, int]) -> str:
    """The project that a local client means by `?project=name`, which may come from copied settings.

    If some repository was refused the name, the working folder of the process at this address decides.
    """
    refused = {one.folder for one in known_checkouts() if _key(name) in one.refused}
    if not refused:
        return name
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            folder = Path(process.cwd())
            own = find_repository(folder)
            places = {own.main, own.outermost.main} if own else {str(nearest_entry(folder, None).folder)}
            if places & refused and any(one.laddr == client for one in process.net_connections("tcp")):
                return find_project(folder, name).name
    return name


def projects_named(spelling: str, branch: str) -> list[str]:
    """The projects of the known repositories with this name, path, owner and name, or URL."""
    typed = spelling.strip().replace("\\", "/").rstrip("/").removesuffix(".git").casefold()
    ending = "/" + ((remote_address(spelling.strip()) if ":" in typed[2:] else None) or typed.lstrip("/"))
    registry, matches = _Registry.load(), []
    for one in registry.checkouts:
        repository = find_repository(one.folder) if Path(one.folder).is_dir() else None
        roots = repository.worktrees() if repository else [one.folder]
        places = (*roots, *one.remotes, *one.earlier, *(repository.submodules() if repository else ()))
        if one.project == typed or any(f"/{place}".replace("\\", "/").casefold().endswith(ending) for place in places):
            is_on_branch = any(found and found.branch == branch for found in map(find_repository, roots))
            matches.append((is_on_branch, repository is not None, registry.resolve(one.project)))
    # A checkout on that branch is meant, or else one that still exists.
    return sorted({project for *rank, project in matches if rank == list(max(matches)[:2])})


def checkouts_of(projects: Sequence[str]) -> list[Repository]:
    """Those that still exist. If any was installed, only the installed ones."""
    own = [one for one in known_checkouts() if one.project in projects and Path(one.folder).is_dir()]
    chosen = [one for one in own if one.installed] or own
    return [found for one in chosen if (found := find_repository(one.folder)) and found.main == one.folder]


def places_of(repository: Repository) -> list[str]:
    """Its worktrees, and the folders that it has moved from."""
    earlier = (folder for one in known_checkouts() if one.folder == repository.main for folder in one.earlier)
    return list(dict.fromkeys([*repository.worktrees(), *(one for one in earlier if not Path(one).is_dir())]))


def belongs_to(folder: str, places: Sequence[str]) -> str | None:
    """The innermost of the places that holds the folder, unless the folder is in another repository inside it."""
    real = Path(os.path.realpath(folder))
    root = max((place for place in places if real.is_relative_to(place)), key=len, default=None)
    own = find_repository(real) if root and Path(root).is_dir() else None
    return None if own and own.outermost.root != root else root


def known_checkouts() -> list[Checkout]:
    return _Registry.load().checkouts


@dataclass
class _Registry:
    """The content of projects.json."""

    # In the order in which they were first seen.
    checkouts: list[Checkout]
    # From a project's old name to its present one.
    aliases: dict[str, str]

    @classmethod
    def load(cls) -> "_Registry":
        """Whatever is damaged is left out."""
        stored, blank = read_state(state_folder("projects.json")), vars(Checkout())
        records, aliases = stored.get("checkouts"), stored.get("aliases")
        checkouts = [
            Checkout(**{key: value for key, value in one.items() if key in blank and type(value) is type(blank[key])})
            for one in (records if isinstance(records, list) else ())
            if isinstance(one, dict)
        ]
        return cls([one for one in checkouts if one.project], aliases if isinstance(aliases, dict) else {})

    def resolve(self, name: str) -> str:
        return self.aliases.get(name, name)

    def unchanged_record(self, now: Checkout, entry: McpEntry, asked: str | None) -> Checkout | None:
        own = _key(entry.project)
        for one in self.checkouts:
            if (one.folder, one.birth, one.remotes) == (now.folder, now.birth, now.remotes):
                is_complete = (one.commit or not now.head) and one.server == entry.team_server
                is_decided = {own, asked} <= {None, *one.granted, *one.refused}
                return one if is_complete and is_decided and own in (None, one.project, *one.refused) else None
        return None

    def register(self, now: Checkout, entry: McpEntry, asked: str | None) -> Checkout:
        """Add or update the record. `entry` holds the checkout's own settings, and `asked` is one more name."""
        comparison = Comparison(now, self.checkouts)
        before = comparison.own_record()
        position = self.checkouts.index(before) if before else len(self.checkouts)
        others = [one for one in self.checkouts if one is not before]
        record = replace(before or now, folder=now.folder, birth=now.birth, remotes=now.remotes, head=now.head)
        record.commit, record.server = comparison.first_commit(record.commit), entry.team_server
        related = [one for one in others if comparison.is_same_repository(record, one)]

        def owners(name: str) -> list[Checkout]:
            if name in record.names:
                # It keeps a name that it had first, and one that the user has merged with another.
                found = [one for one in others[:position] if name in one.names]
            else:
                found = [one for one in others if self.resolve(name) in map(self.resolve, one.names)]
            return [one for one in found if one.server == record.server]

        def decide(name: str) -> None:
            is_free = name == GLOBAL_NAME or not owners(name) or any(one in related for one in owners(name))
            record.granted = sorted({*record.granted, name} if is_free else {*record.granted} - {name})
            record.refused = record.refused if is_free else [*record.refused, name]

        if before:
            moved_from = (folder for folder in (*before.earlier, before.folder) if folder != now.folder)
            record.earlier = list(moved_from)[-_MAX_EARLIER_FOLDERS:]
            # A clone of a template becomes a repository of its own when it gets another origin.
            for name in before.names if before.remotes != now.remotes else ():
                was_clone = any(comparison.is_same_repository(before, one) for one in owners(name))
                if was_clone and any(Path(one.folder).is_dir() for one in owners(name)):
                    decide(name)
            # A name that it had on a team's server may be another repository's on this machine.
            for name in before.names if before.server and not record.server else ():
                decide(name)
        for name in filter(None, (_key(entry.project), asked)):
            if name not in (*record.granted, *record.refused):
                decide(name)
        choices = itertools.chain(
            (_key(entry.project), record.project, asked), (one.project for one in related), self._free_names(record)
        )
        project = next(name for name in choices if name and name not in record.refused)
        if record.project not in ("", project, *record.refused):
            # Its memories stay under the old name, so no other repository may take that.
            record.granted = sorted(record.names)
        record.project = project
        self.checkouts = [*others[:position], record, *others[position:]]
        return record

    def _free_names(self, checkout: Checkout) -> Iterator[str]:
        """The folder's name, then that name after its owner's, then with a hash."""
        taken = {self.resolve(name) for one in self.checkouts for name in one.names}
        origin = (checkout.remotes or [checkout.folder])[0]
        name, owner = default_project(checkout.folder)[:_NAME_CHARS], _key(Path(origin).parent.name)
        plain = (name, f"{owner}-{name}"[:_NAME_CHARS]) if owner else (name,)
        hashed = (f"{name}-{zlib.crc32(ascii((origin, n)).encode()) >> 8:06x}" for n in itertools.count())
        return (one for one in itertools.chain(plain, hashed) if self.resolve(one) not in taken)


def _look_up(place: Repository | Path, entry: McpEntry, asked: str | None) -> Checkout:
    """The checkout's record. The usual case, in which nothing has changed, writes nothing."""
    now, known = Checkout.at(place), _Registry.load()
    if (record := known.unchanged_record(now, entry, asked)) and record.head == now.head:
        return record
    with _editing() as registry:
        record = registry.unchanged_record(now, entry, asked) or registry.register(now, entry, asked)
        record.head = now.head
    return record


@contextmanager
def _editing(*, save: bool = True) -> Iterator[_Registry]:
    if not save:
        yield _Registry.load()
        return
    with locked(file := state_folder("projects.json")):
        yield (registry := _Registry.load())
        write_state(file, asdict(registry), durable=True)


def _notice(checkout: Checkout, *, suggest_install: bool = True) -> str | None:
    if not checkout.refused:
        return None
    registry, own, wanted = _Registry.load(), checkout.project, checkout.refused[-1]
    if registry.resolve(own) == registry.resolve(wanted):
        return None
    merge = ["project", "merge", registry.resolve(own), registry.resolve(wanted)]
    join = shlex.join(["agent-memory", *(["install", "--project", wanted] if checkout.server else merge)])
    return (
        f"The project {wanted!r} belongs to another repository on this machine, so this one uses {own!r}. "
        f"To share one memory, run `{join}`." + " To keep them apart, run `agent-memory install`." * suggest_install
    )


def _key(name: str | None) -> str | None:
    return (name or "").strip().casefold() or None
