import pytest

MODULE = (
    'Traceback (most recent call last):\n  File "/home/a/app.py", line {}\nModuleNotFoundError: No module named {!r}'
)
REFUSED = "2026-03-0{0} 10:0{0}:11 INFO starting\nerror: connect to /tmp/run{0}/db.sock failed after {0}2ms: refused"


@pytest.mark.both_backends
def test_an_error_that_was_met_before_brings_what_worked_and_no_other_does(session, new_session):
    session.prompt("Start the worker.")
    session.run("python app.py", MODULE.format(3, "redis"))
    session.run("cat requirements.txt")
    session.run("pip install redis")
    session.run("python app.py")
    session.run("npm run migrate", REFUSED.format(1))
    session.run("docker compose up -d db && npm run migrate")
    session.run("make docs", "make: *** [docs] Error 2")
    session.edit("Makefile")
    session.run("make lint")
    for command, error in (("cargo build", "error[E0308]: mismatched types"), ("tox", "E   KeyError: 'vat_rate'")):
        session.run(command, error)
        session.edit("tax.py")
        session.run(command)
    session.finish("It runs.")
    later = new_session()
    later.start()
    assert "Worked: pip install redis\n  Worked: python app.py" in later.fail(
        "python -m app", MODULE.format(90, "redis")
    )
    assert later.fail("python -m app", MODULE.format(90, "redis")) == ""
    assert "docker compose up" in later.fail("cd api && npm run migrate", REFUSED.format(7))
    assert "After changes to: Makefile, tax.py" in later.fail("tox", "E   KeyError: 'vat_rate'")
    for command, error in [
        ("cargo build", "error[E0308]: mismatched types"),
        ("python app.py", MODULE.format(3, "yaml")),
        ("python app.py", "SyntaxError: unmatched ')'"),
        ("make docs", "make: *** [docs] Error 2"),
        ("python app.py", ""),
    ]:
        assert later.fail(command, error) == ""


def test_a_note_that_explains_an_error_is_shown_and_one_that_only_shares_a_word_is_not(session, api):
    api.save("Tests fail with 'too many open files' on macOS. Run ulimit -n 4096 first.", project="shop")
    api.save("A RuntimeError in a worker is retried twice.", project="shop")
    api.save("src/cart.py holds the totals.", project="shop")
    assert "ulimit" in session.fail("pytest", "OSError: [Errno 24] Too many open files: '/tmp/x/y.db'")
    assert session.fail("pytest", "RuntimeError: the event loop is closed") == ""
    assert session.fail("ruff check", "src/cart.py:3:1: error: unused import os") == ""
