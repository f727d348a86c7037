import pytest

from llmrl.core.errors import BadInput
from llmrl.core.text import printable
from llmrl.keys.redaction import redact
from llmrl.storage.files import read_json, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_reads_alike_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "file").write_bytes("café\r\nau lait\r".encode(encoding))
    assert read_text(tmp_path / "file", "setting") == "café\nau lait\n"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"a\n" + "цель".encode("cp1251"), "byte 0xf6 on line 2"),
        ("café".encode("cp1252"), "byte 0xe9 on line 1"),
        (b"\xef\xbb\xbfa\n\n\xe9", "byte 0xe9 on line 3"),
        ("goal".encode("utf-16"), "byte 0xff on line 1"),
        ("goal".encode("utf-16-le"), "zero bytes"),
    ],
)
def test_another_encoding_is_refused_and_never_guessed(tmp_path, saved, cause):
    (tmp_path / "notes.txt").write_bytes(saved)
    with pytest.raises(
        BadInput, match=rf"notes.txt is not UTF-8 text .*{cause}.*\nSave it as UTF-8"
    ):
        read_text(tmp_path / "notes.txt", "setting")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "a": 2}', "twice"),
        ("[" * 99_999, "deeply"),
        ("{", "line 1"),
        ("0" * 10**6, "limit"),
    ],
    ids=["duplicate", "nested", "broken", "large"],
)
def test_bad_json_names_its_cause(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_json(tmp_path / "file", "setting", limit=100_000)


def test_keys_and_passwords_are_masked_and_words_are_not(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-key")
    monkeypatch.setenv("SORT_KEY", "score")
    text = "score sk-made-up-key postgresql://me:p@ss@db:5432/x http://host:80/a"
    assert redact(text) == "score [redacted] postgresql://me:[redacted]@db:5432/x http://host:80/a"


def test_terminal_escapes_are_spelt_out():
    assert printable("\x1b[2Ja\u202e\n") == "\\x1b[2Ja\\u202e\n"
