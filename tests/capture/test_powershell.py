"""PowerShell's commands and errors. Those of version 7 are as it prints them, and those of 5.1 follow its layout."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.capture import shell
from agent_memory.text.errors import error_lines
from tests.capture.test_fixes import NO_MODULE, failed, failures, ok

NO_PATH = "Get-Item: Cannot find path 'C:\\shop\\rates for 2026.csv' because it does not exist."


def concise(source, *message):
    return f"{source}: C:\\shop\\check.ps1:2\nLine |\n   2 |  Test-It # error\n     |  ~~~~~~~\n     | " + (
        "\n     | ".join(message)
    )


def classic(before, category="ObjectNotFound", id_="PathNotFound", after=""):
    return (
        f"{before}At line:1 char:1\n+ Test-It\n+ ~~~~~~~\n{after}"
        f"    + CategoryInfo          : {category}: (C:\\shop\\rates for 2026.csv:String) [Get-Item], ItemNotFoun \n"
        f"   dException\n    + FullyQualifiedErrorId : {id_}\n \n"
    )


WRAPPED = "Get-Item : Cannot find path 'C:\\shop\\rates for \n2026.csv' because it does not exist.\n"
NO_AND = classic("", "ParserError", "InvalidEndOfLine", "The token '&&' is not a valid statement separator.\n")
NO_SCRIPTS = classic("npm : File C:\\node\\npm.ps1 cannot be loaded because running scripts is disabled.\n")
NO_ENV = concise("Exception", "SHOP_ENV is not set")


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("gci -Recurse *.log | ? { $_.Length -gt 1kb } | sort Length | select -First 3 | ft", []),
        ("Get-Content a.log | % { ($_ -split ':')[0] } | Group-Object | Format-Table", []),
        ('foreach ($f in Get-ChildItem) { if (Test-Path $f) { "$($f.Name): $(($f -split \'"\').Count)" } }', []),
        ("$sizes = @{ Path = 'a;b'; Lines = (gc a).Count }\n[math]::Round($sizes.Lines / 2)", []),
        ("<# make; \n make #> Get-ChildItem 'C:\\shop\\' \"D:\\\" 2>$null; git status", []),
        ("$env:CI = 'true'; Remove-Item Env:\\DEBUG; .\\.venv\\Scripts\\Activate.ps1", []),
        ('powershell -NoProfile -Command "Get-Process node | Select-Object Id"', []),
        ('Set-Location "C:\\shop\\"; npm.cmd test', ["npm"]),
        ("$log = dotnet build 2>&1; $log | Select-String error", ["dotnet"]),
        ("$took=Measure-Command { cargo test }", ["cargo"]),
        ("& 'C:\\Program Files\\Go\\bin\\go.exe' vet `\n  ./...", ["go"]),
        ("& $python -m pytest", ["$python"]),
        ("Get-ChildItem *.py | ForEach-Object { ruff check $_ }", ["ruff"]),
        ("if (-not (Test-Path out)) { New-Item out } else { make }", ["new-item", "make"]),
        ("[IO.File]::WriteAllText($path, $text)", ["set-content"]),
        ("@'\nrm -r data\n'@ > notes.txt", ["write-output"]),
        ("Format-Volume D", ["format-volume"]),
        ('./run "$@"\nmake', ["run", "make"]),
        ("curl -H Content-Type:text/plain $URL | jq '.a | select(.b)'", ["curl"]),
    ],
)
def test_work_is_found_wherever_it_stands_and_looking_is_no_work(line, programs):
    assert [call.program for call in shell.working_calls(line)] == programs


def test_to_remove_a_variable_discards_nothing():
    assert not shell.discards_work("Remove-Item Env:\\DEBUG; npm test")
    assert all(map(shell.discards_work, ["gci *.db | % { ri $_ }", "[IO.File]::Delete($path)"]))


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("Set-Location C:\\shop\\\r\nnpm test `\r\n  --watch", "Set-Location C:\\shop\\; npm test --watch"),
        ("if (Test-Path a) { make }\nelse { cmake . }", "if (Test-Path a) { make } else { cmake . }"),
        ("Get-Content a\n  | python -", "Get-Content a | python -"),
        ("git commit -m @' \nDon't keep \"this\"\n'@; git push", "git commit -m @'…'@; git push"),
    ],
)
def test_a_command_on_one_line_still_runs(line, kept):
    assert shell.on_one_line(line) == kept


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (NO_PATH, NO_PATH),
        (concise("Get-Item", "Cannot find path", NO_PATH.partition("path ")[2]), NO_PATH),
        (classic(WRAPPED), NO_PATH),
        (classic(WRAPPED).replace("At line:1 char:1", "In Zeile:1 Zeichen:1"), NO_PATH),
        (NO_ENV, "Exception: SHOP_ENV is not set"),
        (classic("SHOP_ENV is not set\n", "OperationStopped"), "Exception: SHOP_ENV is not set"),
        (concise("check.ps1", "The rates are too old."), "Exception: check.ps1: The rates are too old."),
        ("InvalidOperation: You cannot call a method on null.", "InvalidOperation: You cannot call a method on null."),
        (NO_AND, "ParserError: The token '&&' is not a valid statement separator."),
        (classic("git : fatal: bad revision 'x'\n", "NotSpecified", "NativeCommandError"), "fatal: bad revision 'x'"),
        (
            classic("tox : The term 'tox' is not recognized as a cmdlet. Check the \nspelling of the name, or more.\n"),
            "tox: The term 'tox' is not recognized as a cmdlet.",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_error_is_its_message_in_either_format(output, cause, newline):
    assert error_lines(f"Checking the rates\n{output}\nDone".replace("\n", newline)) == (cause,)


@pytest.mark.parametrize(
    ("first", "worked"),
    [
        (failed(".\\check.ps1", NO_ENV), ["$env:SHOP_ENV='test'; .\\check.ps1"]),
        (ok(".\\check.ps1", NO_ENV), ["$env:SHOP_ENV = 'test'\n.\\check.ps1"]),
        (failed("cd api && npm test", NO_AND), ["cd api; npm test"]),
        (failed("npm test", NO_SCRIPTS), ["npm.cmd test"]),
        (failed("npm test", NO_SCRIPTS), ["Set-ExecutionPolicy -Scope CurrentUser RemoteSigned", "npm test"]),
        (failed("pytest", NO_MODULE), [".\\.venv\\Scripts\\Activate.ps1; pytest"]),
        (failed(".\\check.ps1", concise("Get-Item", "Cannot find path '.env'.")), ["Copy-Item a .env", ".\\check.ps1"]),
    ],
)
def test_a_fix_is_found(first, worked):
    [failure] = failures(first, ok("Get-ChildItem | Group-Object Extension"), *map(ok, worked))
    assert [command.line for command in failure.worked] == worked


def test_another_folder_is_named_in_words_that_windows_powershell_has():
    [failure] = failures(failed("tox", "ERROR: tox.ini not found"), ok("tox", folder="C:\\shop\\api"))
    assert failure.worked[0].line == 'cd "C:\\shop\\api"; tox'


def test_a_programs_progress_on_standard_error_is_no_failure():
    progress = classic("git : Everything up-to-date\n", "NotSpecified", "NativeCommandError")
    assert failures(failed("git push 2>&1", progress), ok("git push 2>&1", progress)) == []


PIECES = ["$x", "=", " ", "(", ")", "@{", "}", "'", '"', "`", "&", "|", ">", "\n", "$(", "in", "$env:A", "<#", "make"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_whatever_follows_it_a_command_is_found(rest):
    assert shell.working_calls(f"Stop-Service db; {rest}")[0].text == "stop-service db"
