import pytest

from agent_memory.text.errors import error_lines, is_footer

# Before the line that says what failed, that line, and what follows it.
OUTPUTS = [
    (
        "[check] $ vet ./...",
        "tax/rate.go:8:2: declared and not used: vat",
        "1 issues:\n* typecheck: 1\n[check] ERROR task failed",
    ),
    ("ok  \tshop/cart\t0.1s", "--- FAIL: TestRate (0.00s)", "FAIL\nFAIL\tshop/tax\t0.1s"),
    (
        "npm error code ENOENT",
        "npm error enoent Could not read package.json",
        "npm error A complete log of this run is in x",
    ),
    ("> tsc", "src/tax.ts(4,7): error TS2322: Type 'string' is wrong.", 'error: script "build" exited with code 2'),
    ("   Compiling shop", "error[E0425]: cannot find value `vat`", "error: could not compile `shop` due to 1 error"),
    ("cc -c tax.c", "tax.c:3:1: error: unknown type name 'money'", "make: *** [Makefile:4: tax.o] Error 1"),
    ("    def test_rate():", "E KeyError: 'XK'", "=== 1 failed, 3 passed in 0.2s ==="),
    (
        "To host:shop.git",
        "! [rejected] main -> main (fetch first)",
        "error: failed to push some refs to 'host:shop.git'",
    ),
    (
        "",
        "Get-Item : Cannot find path 'C:\\shop\\x'.",
        "At line:1 char:1\n+ Get-Item x\n    + CategoryInfo : ObjectNotFound",
    ),
    ("", "--region is required", "Usage:\n  deploy [flags]\n  --retry  try again after an error"),
]


@pytest.mark.parametrize(("before", "cause", "after"), OUTPUTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_first_line_says_what_failed_and_no_footer_follows(before, cause, after, newline):
    output = f"{before}\n\x1b[31m{cause}\x1b[0m\n{after}".replace("\n", newline)
    assert error_lines(output) == (cause,)


def test_a_footer_is_kept_only_when_nothing_else_was_printed():
    [line] = error_lines("FAIL\nFAIL\tshop/tax\t0.1s")
    assert is_footer(line)


def test_an_error_that_a_passing_test_logged_does_not_stand_for_the_test_that_failed():
    logged = "error: the gateway is down\n" + "".join(f"retrying in {n} seconds\n" for n in range(10))
    assert error_lines(f"{logged}error: expected 21\n(fail) tax > rate") == ("(fail) tax > rate", "error: expected 21")
