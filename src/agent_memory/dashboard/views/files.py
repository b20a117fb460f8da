"""A project's tree, and the memories about each file and folder."""

from collections.abc import Sequence
from contextlib import suppress

import streamlit as st

from agent_memory.checkout.git import Git, GitError
from agent_memory.dashboard import background, cards, markup, widgets
from agent_memory.dashboard.file_tree import FileTree, TreeNode
from agent_memory.dashboard.markup import Html, tag
from agent_memory.memory.context import Context
from agent_memory.memory.recall.stale import checkout_of
from agent_memory.records import GLOBAL
from agent_memory.schemas.base import pluralize
from agent_memory.store.queries import listing
from agent_memory.text.paths import base_name

_GIT_SECONDS = 30
_ENTRIES_SHOWN = 40
_ADD_COMMAND = 'agent-memory add "What to know about it." --here --file PATH'


def show(ctx: Context) -> None:
    with ctx.read() as tx:
        last_active = listing.last_with_files(tx) or GLOBAL
    project = widgets.choose_project(ctx, "path", placeholder=last_active) or last_active
    if (tree := background.latest(_read_tree, project)) is None:
        markup.notice("Reading the tree…")
        return
    if not tree.root.children:
        markup.empty(f"No memory of {project} names a file yet. Commits do:", "agent-memory learn")
        return
    if not tree.has_checkout and project != GLOBAL:
        markup.notice(f"No checkout of {project} is known here, so these are only the files that memories name.")
    path = st.query_params.get("path", "")
    if (ancestry := tree.ancestry(path)) is None:
        markup.notice(f"Neither the checkout nor a current memory has {path}.", "warn")
        ancestry = [tree.root]
    left, right = st.columns([1, 2], gap="medium")
    with left:
        _draw_tree(project, ancestry)
    with right:
        _draw_memories(ctx, project, ancestry[-1])


def _read_tree(ctx: Context, project: str) -> FileTree:
    with ctx.read() as tx:
        named, checkout = listing.files_by_memory(tx, project), checkout_of(ctx, tx, project)
    with suppress(GitError):
        if checkout:
            git = Git(checkout.root, _GIT_SECONDS)
            return FileTree(named, git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    return FileTree(named, None)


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


def _draw_memories(ctx: Context, project: str, entry: TreeNode) -> None:
    count = pluralize(len(entry.memory_ids), "memory", "memories")
    gone = None if entry.exists else markup.chip("not in the checkout", "bad")
    markup.show(
        tag("h3", entry.path or project, class_="" if entry.children else "asked-for"),
        tag("header", markup.chip(count), gone),
    )
    widgets.paged(
        entry.memory_ids,
        lambda ids: cards.show(cards.by_ids(ctx, ids).values(), "No memory is about it.", _ADD_COMMAND),
    )
