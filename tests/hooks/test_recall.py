"""What the prompt hook and the file hook show."""

import pytest

from agent_memory.text.budget import count_tokens

pytestmark = pytest.mark.usefixtures("home", "server", "repo")
MIGRATIONS = "Run migrations with make db-upgrade, never with alembic by hand."
ASKED = "How do I run the migrations?"
ROUNDING = "Amounts are rounded per line, never on the total."


@pytest.fixture
def save(client):
    return lambda text, **labels: client.save(text, project="shop", **labels)


@pytest.fixture
def opens(hook, repo):
    def run(path, tool="Read", **payload):
        return hook("PreToolUse", tool_name=tool, tool_input={"file_path": str(repo / path)}, **payload)

    return run


def test_pasted_output_neither_hides_the_request_nor_its_error(hook, save):
    save(MIGRATIONS)
    save("A KeyError from the tax table means that a country is missing from rates.csv.")
    log = "\n".join(f"2026-01-05 10:00:{n:02} INFO GET /cart/{n} 200" for n in range(40))
    assert MIGRATIONS in hook("UserPromptSubmit", prompt=f"{log}\n{ASKED}")
    frames = '  File "/srv/.venv/lib/site-packages/flask/app.py", line 8, in dispatch\n    return view()\n' * 30
    error = f"any idea?\nTraceback (most recent call last):\n{frames}KeyError: 'country XK not in tax table'"
    assert "rates.csv" in hook("UserPromptSubmit", prompt=error)


def test_nothing_is_said_to_a_machine_or_to_steering_in_any_language(hook, save):
    for text in (
        MIGRATIONS,
        ROUNDING,
        "Die Rechnungen werden nachts erzeugt.",
        "发票在夜间生成。",
        "Счета создаются ночью.",
    ):
        save(text)
    machine = "<task-notification>Run migrations with make db-upgrade: done</task-notification>"
    for idle in (machine, "ja, mach weiter", "oui, continue", "sí, adelante", "好的，继续", "да, продолжай", "はい"):
        assert hook("UserPromptSubmit", prompt=idle) == "", idle
    assert "发票" in hook("UserPromptSubmit", prompt="发票什么时候生成？")


def test_what_the_session_has_seen_makes_room_for_the_next_best(hook, save):
    for service in ("billing", "search", "mail", "login", "export"):
        save(f"Run the migrations of the {service} service with make db-upgrade.")
    assert [hook("UserPromptSubmit", prompt=ASKED).count("[Memory ") for _ in range(3)] == [3, 2, 0]


def test_a_memory_has_its_day_and_a_foreign_branch_and_the_user_is_told(hook, save, git, repo, monkeypatch):
    git(repo, "checkout", "-b", "trunk")
    note = save(MIGRATIONS, source="shop@feature/db", occurred_at="2026-03-04")
    save(ROUNDING, source="shop@trunk")
    assert "2026-03-04; branch feature/db" in hook("UserPromptSubmit", prompt=ASKED)
    assert hook.told_user.startswith(f"agent-memory recalled {note}: Run migrations") and "\n" not in hook.told_user
    monkeypatch.setenv("MEMORY_HOOK_QUIET", "1")
    shown = hook("UserPromptSubmit", prompt="How are amounts rounded?")
    assert ROUNDING in shown and "branch" not in shown and hook.told_user is None


@pytest.mark.both_backends
def test_a_file_brings_its_notes_once_for_each_context(opens, hook, save, client):
    save(ROUNDING, files=["billing/tax.py"])
    save("Everything in billing/ needs a second review.")
    save("Another file of that name.", files=["web/tax.py"])
    client.save("Another project's.", project="blog", files=["billing/tax.py"])
    shown = opens("billing/tax.py")
    assert shown.index(ROUNDING) < shown.index("second review") and "Another" not in shown
    assert opens("billing/tax.py", "Edit") == opens("billing/vat.py") == opens("README.md") == ""
    assert (
        opens("../elsewhere/billing/tax.py", session_id="s2") == opens("billing/tax.py", "Bash", session_id="s2") == ""
    )
    assert ROUNDING in opens("billing/tax.py", agent_id="a sub-agent")
    hook("SessionStart", "--max-tokens", "20", source="compact")
    assert ROUNDING in opens("billing/tax.py")


def test_the_notes_of_a_file_fit_400_tokens_and_need_no_embedder(serve, hook, api, tmp_path, reserve_port):
    for topic in ("rounding", "rates", "refunds", "reports", "regions"):
        api.save(f"About {topic} in tax.py: {f'{topic} matter, ' * 80}", project="shop")
    url = serve(MEMORY_EMBEDDING_MODEL=tmp_path, MEMORY_MCP_PORT=reserve_port()).url
    shown = hook("PreToolUse", "--url", url, tool_name="Write", tool_input={"file_path": "tax.py"})
    assert shown.count("[Memory ") == 3 and count_tokens(shown) <= 400


def test_go_on_recalls_nothing_even_where_a_note_has_that_word_and_a_short_request_still_does(hook, save):
    for text in ("Nach einem Fehler geht der Import weiter.", "导入失败后继续重试。", "Para continuar, hay que pagar."):
        save(text)
    save(MIGRATIONS)
    for idle in ("weiter", "mach weiter", "继续", "continuar"):
        assert hook("UserPromptSubmit", prompt=idle) == "", idle
    assert MIGRATIONS in hook("UserPromptSubmit", prompt="run the migrations")


def test_japanese_grammar_alone_is_no_match(hook, save):
    save("請求書は夜間に作成するようにしてください。")
    assert hook("UserPromptSubmit", prompt="ロゴを青にするようにしてください") == ""
    assert "請求書" in hook("UserPromptSubmit", prompt="請求書はいつ作成されますか")


def test_an_editors_open_tabs_and_attached_files_recall_nothing(hook, save):
    save(MIGRATIONS)
    tabs = f"# Context from my IDE setup:\n{ASKED * 999}\n## My request for Codex:\nMake the logo teal."
    attached = f"Make the logo teal.\n--- Content from referenced files ---\n{ASKED}\n--- End of content ---"
    assert hook("UserPromptSubmit", prompt=tabs) == hook("UserPromptSubmit", prompt=attached) == ""
    assert MIGRATIONS in hook("UserPromptSubmit", prompt=f"<my_question>\n{ASKED}\n</my_question>")


def test_a_rules_globs_bring_it_up_for_the_files_that_they_match(opens, cli, repo):
    rules = repo / ".cursor/rules"
    rules.mkdir(parents=True)
    (rules / "ui.mdc").write_text(
        "---\ndescription: UI\nglobs: web/**/*.{ts,tsx},test_*.py\n---\n- Never use inline styles.\n"
    )
    cli("import", rules)
    assert opens("api/cart.ts") == opens("web/cart.css") == ""
    assert "inline styles" in opens("web/cart/List.tsx")
    assert "inline styles" in opens("tests/test_cart.py", session_id="another")
