"""Commands that store and update memories."""

from typing import Annotated

import typer

from agent_memory.cli.common import (
    FilesOption,
    JsonOption,
    ProjectOption,
    examples,
    open_context,
    print_reply,
    run_and_print,
    scoped_write,
)
from agent_memory.cli.inputs import STANDARD_STREAM, read_note

commands = typer.Typer()
CuesOption = Annotated[
    list[str] | None, typer.Option("--recall-when", help="A task or symptom that will need it. Up to five times.")
]


@commands.command(
    epilog=examples(
        'add "Deploys go out on Tuesdays." --kind fact',
        'add "I prefer short replies." --project global',
        "add - < notes.txt",
    )
)
def add(
    text: Annotated[str, typer.Argument(help="What to remember, or - to read it from standard input.")],
    project: ProjectOption = None,
    source: Annotated[str, typer.Option(help="Where it comes from, such as <repo>@<branch>.")] = "",
    kind: Annotated[str | None, typer.Option(help="decision, fact, preference, finding, todo or general.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tags", "--tag", help="Separated by commas.")] = None,
    files: FilesOption = None,
    recall_when: CuesOption = None,
    importance: Annotated[str | None, typer.Option(help="0 to 1, or low, medium, high, critical.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Put it in every session's brief.")] = False,
    occurred_at: Annotated[str | None, typer.Option(help="When it became true, in ISO 8601.")] = None,
    session: Annotated[str | None, typer.Option(help="The conversation that it belongs to.")] = None,
    supersedes: Annotated[str | None, typer.Option(help="Ids that it replaces, separated by commas.")] = None,
    wait: Annotated[bool, typer.Option(help="Wait for the model's summary, or leave it to a server.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Store a memory."""
    from agent_memory.memory.write.ingest import ingest
    from agent_memory.schemas.write import IngestRequest

    request = IngestRequest.of(
        text=read_note() if text == STANDARD_STREAM else text,
        project=project,
        source=source,
        kind=kind,
        tags=",".join(tags or ()),
        files=files,
        recall_when=recall_when,
        importance=importance,
        pinned=pinned or None,
        occurred_at=occurred_at,
        session=session,
        supersedes=supersedes,
        wait=wait,
    )
    with open_context() as ctx:
        print_reply(ingest(ctx, scoped_write(ctx, request)), as_json)


@commands.command(
    epilog=examples('update 12 "The linter is ruff."', "update 12 --old flake8 --new ruff", "update 12 --pinned")
)
def update(
    memory_id: Annotated[int, typer.Argument(metavar="ID", help="The memory's id.")],
    text: Annotated[str | None, typer.Argument(help="The new text, or - to read it from standard input.")] = None,
    old: Annotated[str | None, typer.Option(help="To change one fact: an exact piece of the text.")] = None,
    new: Annotated[str | None, typer.Option(help="What replaces --old. '' cuts it.")] = None,
    kind: Annotated[str | None, typer.Option(help="decision, fact, preference, finding, todo or general.")] = None,
    tags: Annotated[str | None, typer.Option(help="Separated by commas. They replace all tags; '' clears.")] = None,
    files: FilesOption = None,
    recall_when: CuesOption = None,
    importance: Annotated[str | None, typer.Option(help="0 to 1, or low, medium, high, critical.")] = None,
    pinned: Annotated[bool | None, typer.Option("--pinned/--unpinned", help="In every session's brief.")] = None,
    occurred_at: Annotated[str | None, typer.Option(help="When the new text became true, in ISO 8601.")] = None,
    feedback: Annotated[str | None, typer.Option(help="helpful or misleading.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Change a memory, and keep its earlier version."""
    from agent_memory.memory.write.update import update as update_memory
    from agent_memory.schemas.write import UpdateRequest

    request = UpdateRequest.of(
        id=memory_id,
        text=read_note() if text == STANDARD_STREAM else text,
        old=old,
        new=new,
        kind=kind,
        tags=None if tags is None else tags.split(","),
        files=files,
        recall_when=recall_when,
        importance=importance,
        pinned=pinned,
        occurred_at=occurred_at,
        feedback=feedback,
    )
    run_and_print(update_memory, request, as_json)
