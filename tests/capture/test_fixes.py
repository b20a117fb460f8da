import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.capture import shell
from agent_memory.capture.fixes import failures_of
from agent_memory.clients.turns import Command, Edit, Turn

TESTS = "FAILED tests/test_tax.py::test_rate - assert 19 == 21\n1 failed, 4 passed in 0.3s"
NO_MODULE = "ModuleNotFoundError: No module named 'httpx'"
DIRTY = "error: Your local changes would be overwritten by merge.\nPlease commit your changes or stash them."
NO_CMDLET = (
    "pnpm : The term 'pnpm' is not recognized as the name of a cmdlet.\nAt line:1 char:1\n+ pnpm lint\n+ ~~~~\n"
    "    + FullyQualifiedErrorId : CommandNotFoundException"
)
EDIT = Edit("/shop/tax.py")


def ok(line, output="", folder="/shop", agent=""):
    return Command(line, output, 0, folder, agent)


def failed(line, output):
    return Command(line, output, 1, "/shop")


def failures(*actions):
    return failures_of(Turn("key", 0, actions=list(actions)))


@pytest.mark.parametrize(
    ("actions", "worked"),
    [
        ([failed("pytest", NO_MODULE), ok("pip list"), ok("uv run pytest")], ["uv run pytest"]),
        ([failed("pytest", NO_MODULE), ok("uv sync"), ok("pytest -q | tail -3")], ["uv sync", "pytest -q | tail -3"]),
        ([failed("pytest", NO_MODULE), EDIT, ok("uv add httpx"), ok("pytest")], ["uv add httpx", "pytest"]),
        ([failed("tox", "error: no such column: vat"), ok("make db-upgrade"), ok("tox")], ["make db-upgrade", "tox"]),
        ([failed("python gen.py", "sh: python: command not found"), ok("python3 gen.py")], ["python3 gen.py"]),
        ([failed("lint --strict src", "Error: unknown flag: --strict"), ok("lint src")], ["lint src"]),
        ([failed("make", "make: *** No targets specified. Stop."), ok("cd api && make")], ["cd api && make"]),
        ([failed("tox", "ERROR: tox.ini not found"), ok("tox", folder="/shop/api")], ['cd "/shop/api" && tox']),
        ([failed("git pull", DIRTY), ok("git stash"), ok("git pull")], ["git stash", "git pull"]),
        ([ok("pnpm lint", NO_CMDLET), ok("Get-Content package.json"), ok("npm run lint")], ["npm run lint"]),
        ([ok("pytest 2>&1 | tail", NO_MODULE), ok("uv run pytest", "5 passed")], ["uv run pytest"]),
    ],
)
def test_the_fix_is_what_differed_when_the_same_work_succeeded(actions, worked):
    [failure] = failures(*actions)
    assert ([command.line for command in failure.worked], failure.edited) == (worked, ())


def test_a_command_that_only_looks_fails_only_if_its_program_or_option_is_missing():
    missing = [failed("cat -A tax.py", "cat: illegal option -- A"), failed("rg vat", "bash: rg: command not found")]
    nothing = [
        failed("grep vat tax.py", ""),
        failed("cat a.log b.log", "Started.\nunknown option -x\ncat: b.log: gone"),
    ]
    found = failures(*missing, *nothing, ok("pytest"))
    assert [(failure.command, failure.worked) for failure in found] == [(command, ()) for command in missing]


@pytest.mark.parametrize(
    "later",
    [
        [ok("pytest")],
        [ok("python -c 'import tax; print(tax.RATE)'"), ok("pytest")],
        [EDIT, ok("pytest tests/test_cart.py")],
        [ok("pytest -k 'not rate'")],
        [ok("pytest --version")],
        [ok("cd docs && pytest")],
        [EDIT, ok("pytest | tail -2", TESTS)],
        [EDIT, ok("pytest | Select-Object -Last 2", TESTS)],
        [EDIT, ok("pytest || true", TESTS)],
        [EDIT, ok("pytest | grep cart")],
        [EDIT, ok("quiet pytest", TESTS)],
        [EDIT, ok("pytest 2>/dev/null || echo no")],
        [EDIT, ok("pytest | head -2", "collected 5 items\ntests/test_cart.py ..")],
        [EDIT, ok("git stash && pytest; git stash pop")],
        [ok("git restore tax.py"), ok("pytest")],
        [EDIT, ok("pytest", agent="helper")],
    ],
)
def test_chance_diagnosis_other_work_and_a_hidden_failure_are_no_fix(later):
    assert [failure.worked for failure in failures(failed("pytest", TESTS), *later)] == [()]


@pytest.mark.parametrize(
    "actions",
    [
        [failed("git commit -m x", "error: the hook refused the message"), ok("git commit -m x --no-verify")],
        [failed("tracker show T-41", "error: T-41 does not exist"), ok("tracker show T-42")],
        [failed("cargo --version", "bash: cargo: command not found"), ok("node --version")],
        [failed("make lint && make test", "error: something broke here"), EDIT, ok("make lint")],
        [failed("make db", "error: the schema has drifted"), ok("rails db:reset"), ok("make setup"), ok("make db")],
        [failed("git push", "! [rejected] main (stale info)"), ok("git push --force-with-lease")],
    ],
)
def test_to_evade_a_check_do_something_else_or_discard_work_is_no_fix(actions):
    assert [failure.worked for failure in failures(*actions)] == [()]


def test_of_several_tries_only_the_edits_since_the_last_failure_are_the_fix():
    run = failed("pytest", TESTS)
    [failure] = failures(run, Edit("/shop/cart.py"), run, EDIT, ok("ruff format ."), ok("pytest -v"))
    assert failure.edited == (EDIT.path,)


@pytest.mark.parametrize(
    "command",
    [
        failed("cd api && LC_ALL=C git -C lib --no-pager diff --exit-code", "error: they differ"),
        failed("Get-ChildItem *.log | Where-Object { $_.Length -gt 0 }", "Get-ChildItem: Cannot find path"),
        failed("pytest | grep FAILED", ""),
        ok("bun test | tail", "error: the gateway is down\n 12 pass\n 0 fail"),
        ok("make && cat build.log | tail -1; echo done", "error: from last week"),
        ok("./serve --check | tail", "[ERROR] 10:02:11 retrying\n0 errors, 2 warnings"),
    ],
)
def test_a_look_or_a_logged_error_is_no_failure(command):
    assert failures(command) == []


@pytest.mark.parametrize(
    "line",
    [
        "git reset --hard origin/main",
        "git -C app clean -fd",
        "git checkout HEAD -- src",
        "git checkout .",
        "git checkout tax.py",
        "git switch -f main",
        "git branch -D spike",
        "git stash drop",
        "git push origin +main",
        "git rebase --skip",
        "sudo rm -rf data && make",
        "find . -name '*.db' -delete",
        "ssh db 'rm /var/lib/shop.db'",
        'psql -c "DROP TABLE orders"',
        "docker compose down -v",
        "docker volume prune",
        "npx prisma migrate reset",
        "kubectl delete pvc orders",
        "Remove-Item -Recurse build",
    ],
)
def test_commands_that_discard_work_are_known(line):
    assert shell.discards_work(line)


@pytest.mark.parametrize(
    "line", ["git checkout -b fix/tax", "docker run --rm app", "git pull --rebase", "pytest tests/test_delete.py"]
)
def test_ordinary_commands_are_not_taken_for_destructive(line):
    assert not shell.discards_work(line)


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("cat > a.py <<'END'\nsalary = 1\nEND\npython a.py", "cat > a.py <<END …; python a.py"),
        ("@'\r\nsalary = 1\r\n'@ | Set-Content a.py", "@'…'@ | Set-Content a.py"),
        ('$body = @"\nsalary = 1', "$body = @'…'@"),
        ("make \\\n  all &&\n  ./run", "make all && ./run"),
    ],
)
def test_a_command_is_kept_on_one_line_without_the_file_that_it_carries(line, kept):
    assert shell.on_one_line(line) == kept


PIECES = st.sampled_from(["git", "cd", "rm", "-C", " ", "'", '"', "|", "&&", "\n", "<<A", "@'", "$(", ">", "\\", "x="])


@given(st.lists(st.builds(Command, st.lists(PIECES).map("".join), st.just(NO_MODULE), st.integers(0, 1)), max_size=4))
def test_whatever_the_commands_no_fix_discards_work_or_only_looks(commands):
    lines = [command.line for failure in failures(*commands) for command in failure.worked]
    assert not any(shell.discards_work(line) or shell.only_looks(line) for line in lines)
