"""Why is this like this? A project's tree, what wrote a file's lines, and the memories about each file and folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import streamlit as st

from agent_memory import limits
from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.renames import all_earlier_names
from agent_memory.checkout.repository import Repository
from agent_memory.dashboard import background, cards, file_lines, markup, widgets
from agent_memory.dashboard.file_tree import FileTree, TreeNode
from agent_memory.dashboard.markup import Html, tag
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.recall import notes, why
from agent_memory.memory.recall.stale import checkout_of
from agent_memory.records import GLOBAL
from agent_memory.schemas.base import pluralize
from agent_memory.store.queries import listing
from agent_memory.text.paths import base_name, normalize_path, split_lines

_GIT_SECONDS = 30
_ENTRIES_SHOWN, _LINES_SHOWN, _CARDS_SHOWN = 40, 60, 5


def show(ctx: Context) -> None:
    with ctx.read() as tx:
        last_active = listing.last_with_files(tx) or GLOBAL
    with st.container(horizontal=True):
        typed = widgets.text("Path", "path", placeholder="Such as src/cart.py, or cart.py:12-30")
        project = widgets.choose_project(ctx, "path", placeholder=last_active) or last_active
    if (known := background.latest(_read_tree, project)) is None:
        markup.notice("Reading the tree…")
        return
    tree, checkout = known
    if not tree.root.children:
        markup.empty(f"No memory of {project} names a file yet. Commits do. Run in its checkout:", "agent-memory learn")
        return
    if not checkout and project != GLOBAL:
        markup.notice(f"No checkout of {project} is known here, so these are only the files that memories name.")
    path, lines = split_lines(typed)
    path = normalize_path(path)
    path = path.removeprefix(normalize_path(f"{checkout.root}/")) if checkout else path
    if (ancestry := tree.ancestry(path)) is None:
        _offer_others(project, path, tree.paths_with(path))
        ancestry = [tree.root]
    entry = ancestry[-1]
    if checkout and entry.exists and not entry.children:
        _draw_file(ctx, project, checkout, ancestry, lines)
        return
    left, right = st.columns([1, 2], gap="medium")
    with left:
        _draw_tree(project, ancestry)
    with right:
        gone = None if entry.exists else markup.chip("not in the checkout", "bad")
        markup.show(tag("h3", entry.path or project, gone, class_="" if entry.children else "asked-for"))
        _draw_memories(ctx, project, entry)


def _read_tree(ctx: Context, project: str) -> tuple[FileTree, Repository | None]:
    with ctx.read() as tx:
        named, checkout = listing.files_by_memory(tx, project), checkout_of(ctx, tx, project)
    with suppress(GitError):
        if checkout:
            git = Git(checkout.root, _GIT_SECONDS)
            tracked = git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
            return FileTree(named, tracked, all_earlier_names(checkout, git)), checkout
    return FileTree(named, None), None


def _offer_others(project: str, path: str, others: Sequence[str]) -> None:
    if not others:
        markup.notice(f"Neither the checkout of {project} nor one of its current memories has {path}.", "warn")
        return
    links = [markup.link(other, "files", project=project, path=other) for other in others[:_ENTRIES_SHOWN]]
    more = markup.aside("Type more of the path to see others.") if len(others) > len(links) else None
    markup.show(markup.aside(f"Paths with {path}:"), tag("nav", *links, class_="tree"), more)


def _draw_tree(project: str, ancestry: Sequence[TreeNode]) -> None:
    """The folders down to the open one, and what is in that."""
    chosen = ancestry[-1]
    folders = ancestry if chosen.children else ancestry[:-1]
    inside = sorted(folders[-1].children.values(), key=lambda one: (not one.exists, not one.children, one.path.lower()))

    def row(entry: TreeNode, depth: int) -> Html:
        name = f"{base_name(entry.path) or project}{'/' if entry.children else ''}"
        styles = {"chosen": entry is chosen, "gone": not entry.exists, "quiet": not entry.memory_ids}
        return tag(
            "a",
            tag("span", name),
            tag("small", f"{len(entry.memory_ids):,}") if entry.memory_ids else None,
            href=markup.url("files", project=project, path=entry.path or None),
            class_=" ".join(style for style, applies in styles.items() if applies),
            style=f"padding-left:{0.5 + 0.8 * depth:g}rem",
        )

    def draw(page: Sequence[TreeNode]) -> None:
        above = (row(folder, depth) for depth, folder in enumerate(folders))
        markup.show(tag("nav", *above, *(row(entry, len(folders)) for entry in page), class_="tree"))

    start = next((index for index, entry in enumerate(inside) if entry is chosen), 0)
    widgets.paged(inside, draw, _ENTRIES_SHOWN, "tree-page", start)


def _draw_file(
    ctx: Context, project: str, checkout: Repository, ancestry: Sequence[TreeNode], lines: tuple[int, int] | None
) -> None:
    entry = ancestry[-1]
    steps = [markup.link(base_name(one.path) or project, "files", project=project, path=one.path) for one in ancestry]
    renamed = markup.chip(f"was {', '.join(entry.earlier)}") if entry.earlier else None
    markup.show(tag("h3", Html(" / ".join(steps)), renamed))
    code, (left, right) = st.container(), st.columns(2, gap="medium")
    try:
        text, numbers = why.read_lines(Path(checkout.root, entry.path), entry.path, [lines] if lines else [])
    except InvalidInputError as error:
        with code:
            markup.notice(str(error), "warn")
    else:
        texts = text.split("\n")

        def draw(page: Sequence[int]) -> None:
            traced = background.latest(file_lines.trace, project, checkout.root, entry.path, page[0], page[-1])
            total = text.removesuffix("\n").count("\n") + 1
            markup.show(markup.aside(f"Lines {page[0]}-{page[-1]} of {total:,}" + ("" if traced else ", tracing…")))
            file_lines.draw(project, entry.path, {n: texts[n - 1] for n in page}, traced.writers if traced else {})
            if traced:
                with left:
                    _draw_origins(traced, f"{Path(checkout.root, entry.path)}:{page[0]}-{page[-1]}")

        with code:
            widgets.paged(sorted(numbers), draw, _LINES_SHOWN, "lines-page")
    with right:
        markup.heading("About the file")
        _draw_memories(ctx, project, entry)


def _draw_origins(traced: file_lines.Traced, place: str) -> None:
    markup.heading("Behind these lines")
    for problem in traced.origins.problems:
        markup.notice(problem, "warn")
    for remark in traced.origins.remarks:
        markup.notice(remark)
    nothing = "No stored turn, commit or note is behind these lines."
    widgets.paged(traced.cards, lambda page: cards.show(page, nothing), _CARDS_SHOWN, "behind-page")
    if count := len(traced.origins.unstored):
        markup.show(markup.aside(f"To store and read {pluralize(count, 'more commit')} of these lines:"))
        markup.command(markup.command_line("why", place, f"--limit={limits.RESULTS}"))


def _draw_memories(ctx: Context, project: str, entry: TreeNode) -> None:
    """For a file, first the notes that an agent is shown on opening it, which include those about its folders."""
    with ctx.read() as tx:
        shown = [] if entry.children else notes.about_paths(tx, project, [entry.path, *entry.earlier])
    ids = list(dict.fromkeys((*(note.id for note in shown), *entry.memory_ids)))
    markup.show(markup.aside(pluralize(len(ids), "memory", "memories")) if ids else None)
    add = markup.command_line("add", f"--file={entry.path}", project=project, example="'What to know about it.'")
    widgets.paged(
        ids, lambda page: cards.show(cards.by_ids(ctx, page).values(), "No memory is about it.", add), _CARDS_SHOWN
    )
