"""Secrets whose name stands far above them: columns of tables, and values that span lines."""

import base64
import csv
import io
import random
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.secrets import redact

GONE = "[REDACTED:password]"
ENCODED = base64.b64encode(random.Random(3).randbytes(6000)).decode()


def password(number: int) -> str:
    return f"Marble{number}Lantern!"


def rows(count: int, start: int = 0) -> str:
    return "".join(f"{n},user{n},{password(n)},active\n" for n in range(start, start + count))


def hidden(text: str) -> str:
    for number in range(100):
        text = text.replace(password(number), GONE)
    return text


@given(
    st.lists(st.text('ab 1,;\t|"\n', max_size=12), min_size=1, max_size=15),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r\r\n", "\n\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_password_column_goes_and_the_rest_stays_whatever_the_other_cells_hold(notes, delimiter, line_end, quoting):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerow(["id", "before", "password", "after"])
    writer.writerows([number, note, password(number), note] for number, note in enumerate(notes))
    assert redact(file.getvalue()).text == hidden(file.getvalue())


@pytest.mark.parametrize(
    "odd",
    [
        "\n\n",
        "# second batch\n",
        "[Page 2]\n",
        f"90,short,{password(90)}\n",
        f"90,Doe, Jane,{password(90)},active\n",
        f'90,"unclosed,{password(90)},active\n',
        f'90,"a \\"b\\", c",{password(90)},active\n',
        "id,user,password,state\n",
        f"\npassword,user\n{password(90)},other\n\nid,user,password,state\n",
    ],
)
def test_an_odd_line_does_not_end_a_table(odd):
    text = f"id,user,password,state\n{rows(4)}{odd}{rows(4, 4)}"
    assert redact(text).text == hidden(text)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("old_password,user,new_password\n", "§,a,§\n"),
        (",user,password\n", "0,a,§\n"),
        ('#,"Name, first",E-mail?,Password (old),Team\n', "1,a,b,§,c\n"),
        ("".join(f"column_{n}," for n in range(300)) + "password\n", "a," * 300 + "§\n"),
        ("user,password\n", "a,§,\n"),
        ("Benutzer;Kennwort\n", "a;§\n"),
        ("| User | Password |\n|---|---|\n", "| a \\| b | `§` |\n"),
        (" id | password \n----+----------\n", " 1 | §\n"),
        ("COPY public.users (id, password, note) FROM stdin;\n", "1\t§\t\\N\n"),
        ("INSERT INTO users (note, password, old_password) VALUES ", f"('a\nb\\'{'c' * 500}', '§', '§'),\n"),
    ],
    ids=range(10),
)
def test_tables_as_programs_write_them_lose_their_passwords(header, row):
    text = header + "".join(row.replace("§", password(number)) for number in range(3))
    assert redact(text).text == hidden(text)


def test_weak_passwords_go_with_the_rest_of_their_column():
    weak = "".join(f"9,a,{word},active\n" for word in ("dragon", "abc", "$secret", "required"))
    assert redact(f"id,user,password,state\n{rows(10)}{weak}").text.count(GONE) == 14
    assert redact(f"user,password\na,{password(1)}\nb,dragon\nc,\n").text == f"user,password\na,{GONE}\nb,{GONE}\nc,\n"


@pytest.mark.parametrize(
    "after", ["\nAfterwards, restart\n", "\n| Team | City |\n|---|---|\n| Ops | Lisbon |\n"], ids=["prose", "table"]
)
@pytest.mark.parametrize("table", ["user,password\na,§\n", "| User | Password |\n|---|---|\n| a | § |\n"])
def test_what_follows_a_table_stays(table, after):
    assert redact(table.replace("§", password(1)) + after).text == table.replace("§", GONE) + after


def test_a_column_of_settings_stays():
    text = "host,password\n" + "".join(f"web{n},{('required', 'optional', 'no')[n % 3]}\n" for n in range(30))
    assert redact(text).text == text


@pytest.mark.parametrize(
    "value",
    [
        f"SIGNING_KEY={ENCODED}",
        "SIGNING_KEY=" + textwrap.fill(ENCODED[:300], 64),
        'SIGNING_KEY="' + textwrap.fill(ENCODED[:300], 64) + '"',
        'signing_key = """\n' + textwrap.fill(ENCODED[:300], 76) + '\n"""',
        "signing_key: |\n" + textwrap.indent(textwrap.fill(ENCODED[:300], 20), "  "),
        "SIGNING_KEY=" + " \\\n".join(textwrap.wrap(ENCODED[:300], 64)),
    ],
    ids=range(6),
)
def test_a_long_or_wrapped_value_goes_to_its_end(value):
    redacted = redact(f"{value}\nREGION=\ndone\n").text
    assert redacted.endswith("\nREGION=\ndone\n")
    assert not [at for at in range(len(ENCODED) - 8) if ENCODED[at : at + 8] in redacted]
