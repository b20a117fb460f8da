import json
import re

import pytest

pytestmark = pytest.mark.usefixtures("home", "repo")


@pytest.fixture
def found(cli):
    """found(name) gives that check's verdict and words."""

    def check(name, **settings):
        checks = cli("doctor", "--json", check=False, **settings).json()["checks"]
        return next(f"{one['verdict']}: {one['detail']}" for one in checks if one["name"] == name)

    return check


def test_doctor_names_hooks_that_are_missing_old_or_cannot_run(cli, found, repo, tmp_path):
    assert "warn: No client" in found("hooks") and "agent-memory learn" in found("project")
    cli("install")
    settings = repo / ".claude/settings.local.json"
    written = settings.read_text()
    assert found("hooks").startswith("ok") and "next session starts one" in found("entry")
    settings.write_text(written.replace(" --start --capture", ""))
    assert "out of date" in found("hooks") and found("entry").startswith("fail")
    script = tmp_path / "agent-memory"
    settings.write_text(re.sub(r'"[^"]* hook ', f'"{script} hook ', written))
    assert re.match(rf"fail: .*{script} is gone.*agent-memory install", found("hooks"))
    script.write_text("#!/gone/python\n")
    script.chmod(0o755)
    assert "/gone/python is gone" in found("hooks")


def test_doctor_follows_the_entry_to_its_server_and_store(cli, found, server, reserve_port, tmp_path):
    cli("install")
    assert found("entry").startswith("ok")
    other = {"MEMORY_DB": tmp_path / "other.db", "MEMORY_MCP_PORT": reserve_port()}
    cli("migrate", **other)
    assert re.match("fail: .*another store", found("entry", **other))


def test_doctor_says_whether_capture_is_keeping_up(cli, found, new_session, serve):
    cli("install")
    unseen = new_session()
    unseen.prompt("Why is the cart total too low?")
    assert "No hook saw" in found("capture")
    unseen.finish("It skips the first price.")
    assert "warn: 1 turn" in found("capture")
    serve()
    new_session().start()
    unseen.write(json.dumps({"type": "last-prompt"}))
    assert "keeping up" in found("capture") and found("project").startswith("ok")


def test_doctor_names_hooks_that_copilot_refuses_and_a_plugin_that_is_gone(cli, found, home, repo):
    cli("install", "--client", "opencode")
    (repo / ".opencode/plugins/agent-memory.js").unlink()
    assert re.match("fail: .*agent-memory.js is gone.*--client opencode", found("hooks"))
    cli("install")
    (home / ".copilot/session-state").mkdir(parents=True)
    assert found("hooks").startswith("warn: Copilot CLI refuses")
    cli("install")
    assert found("hooks").startswith("ok")
