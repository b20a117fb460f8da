import pytest

from tests.support.transfer import Read

RULES = """# Shop

The shop runs on Django.

<!-- A note for maintainers. -->
@docs/style.md

## Style

- Use tabs in Makefiles.
- Name tests after their promise,
  in whole words.
  - Fixtures too.

Never:

- push to main

## Release

1. Tag it.
2. Ship it.

```sh
# not a heading
- not a rule
```

<!-- agent-memory:start -->
- Search memory before you start.
<!-- agent-memory:end -->
"""


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md", "rules.txt"])
def test_an_instruction_file_gives_a_memory_for_each_rule_or_section(write, name):
    read = Read(write(name, RULES), project="shop")
    assert read.texts == [
        "The shop runs on Django.",
        "Style: Use tabs in Makefiles.",
        "Style: Name tests after their promise,\nin whole words.\n- Fixtures too.",
        "Style: Never: push to main",
        "Release:\n1. Tag it.\n2. Ship it.\n\n```sh\n# not a heading\n- not a rule\n```",
    ]
    assert {(request.project, request.source) for request in read.requests} == {("shop", name)}
    assert "line 6 only includes another file" in read.remarks


def test_a_repository_gives_its_instruction_files_and_no_other_pages(write):
    write(".claude/rules/api/input.md", '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\n- Check input.\n')
    write("README.md", "- Not a rule.\n")
    read = Read(write("CLAUDE.md", "- Use tabs.\n").parent)
    assert read.texts == ["Use tabs.", "Check input. (For src/**/*.{ts,tsx})"]


def test_a_memory_folder_gives_a_memory_for_each_file_but_the_index(write):
    write(
        "a.md",
        "---\nname: DB\ndescription: Tests: use a real one\ntype: feedback\nmodified: 2026-03-01\n---\nNo mocks.",
    )
    write("b.md", "---\nmetadata:\n  type: project\n  modified: 2026-04-01T08:00:00Z\n---\n# Plan\n\n- One\n- Two\n")
    write("c.md", "No front matter.", "utf-16")
    write("d.md", b"\0\1\2\3" * 9)
    index = write(
        "MEMORY.md", "# Memory\n\n- [DB](a.md) — tests\n- [Gone](gone.md) — deleted\n- Builds need Node 22.\n"
    )
    read = Read(index.parent)
    assert read.texts == ["No mocks.", "# Plan\n\n- One\n- Two", "No front matter.", "Builds need Node 22."]
    assert (read.requests[0].kind, read.notes[0].summary) == ("preference", "Tests: use a real one")
    assert [request.occurred_at.month for request in read.requests[:2]] == [3, 4]
    assert list(read.rejected) == ["d.md"]
    assert Read(index).texts == ["No mocks.", "Builds need Node 22."]


def test_rules_pasted_from_a_word_processor_or_a_web_page_stay_apart(write):
    read = Read(write("CLAUDE.md", "##\xa0Style\n• Use tabs.\n-\xa0Use Helm.\n"))
    assert read.texts == ["Style: Use tabs.", "Style: Use Helm."]
