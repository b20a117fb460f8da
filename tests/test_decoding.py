import pytest

from agent_memory.decoding import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_short_text_is_read_in_each_usual_encoding(encoding):
    texts = ["é", "text\ncafé\n", "text\n5 €\n", "£5", "naïve", "it’s “so”", "½ m², ±2 °C", "Ação, maçã", "Þú átt það"]
    texts += ["Don’t deploy on Fridays.", "The licence costs £40 a month.", "The room is 20 °C."]
    assert [decode(text.encode(encoding)) for text in texts] == texts


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_stand_at_the_end_of_a_long_file(encoding):
    text = "heartbeat ok\n" * 50_000 + "café\n"
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "デプロイの前にキャッシュを消去してください。"),
        ("euc-jp", "デプロイの前にキャッシュを消去してください。"),
        ("gbk", "部署之前请先清除缓存，然后重新启动服务。"),
        ("cp1251", "Перед выпуском очистите кэш и перезапустите службу."),
        ("cp1250", "Przed wydaniem wyczyść pamięć podręczną i uruchom usługę."),
        ("cp1253", "Καθαρίστε τη μνήμη πριν από την έκδοση."),
        ("cp1254", "Yayından önce önbelleği boşaltın ve hizmeti yeniden başlatın."),
        ("mac-roman", "Videz la mémoire et redémarrez le système après la mise à jour."),
    ],
)
def test_other_code_pages_are_read(encoding, text):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["Use +ZeVnLIqe- as the id.", "x ~{<:Ky2;S{#,NpJ)l6HK!#~} y"])
def test_ascii_is_never_taken_for_an_escaped_encoding(text):
    assert decode(text.encode()) == text


def test_a_coloured_log_is_text():
    log = "\x1b[31mERROR\x1b[0m disk full\x1b(B\n" * 20
    assert decode(log.encode()) == log


def test_a_character_that_is_cut_off_costs_only_itself():
    assert decode("Zürich, Genève, Café".encode()[:-1]) == "Zürich, Genève, Caf\ufffd"


def test_nothing_after_a_nul_or_an_end_of_file_mark_is_lost():
    before = "heartbeat ok\n" * 20
    assert decode(f"{before}\0after\x1a more\n\x1a".encode()) == f"{before}after\x1a more\n"
