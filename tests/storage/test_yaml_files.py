import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.errors import BadInput
from llmrl.storage.yaml_files import parse_yaml, read_yaml

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
DEEP_BY_ALIAS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_reads_as_it_was_meant(tmp_path, encoding):
    text = "a: &a {rate: 1e-3, big: 2.5E4, day: 2026-01-02}\r\nb:\r\n  <<: *a\r\n  rate: '1e-3'\r\n"
    (tmp_path / "f.yaml").write_bytes(text.encode(encoding))
    a = {"rate": 0.001, "big": 25000.0, "day": "2026-01-02"}
    assert read_yaml(tmp_path / "f.yaml", "it") == {"a": a, "b": {**a, "rate": "1e-3"}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a:\n  b: 1\n  c: 2\n  b: 3\n", "line 4.*b is given twice, first on line 2"),
        ("[" * 5000, "nested over 20"),
        (BOMB, "20,000 values"),
        (DEEP_BY_ALIAS, "nested over 20"),
        ("a: &a [*a]", "nested over 20"),
        ("a:\n\tb: 1", "line 2.*spaces"),
        ("a: !!python/object/apply:print [1]", "not valid YAML"),
    ],
    ids=["twice", "deep", "wide", "deep by alias", "endless", "tab", "object"],
)
def test_what_cannot_be_meant_is_refused(text, said):
    with pytest.raises(BadInput, match=f"(?s){said}"):
        parse_yaml(text, "f.yaml")


@given(
    st.recursive(
        st.integers() | st.floats(allow_nan=False) | st.booleans() | st.text("ab :#-", max_size=5),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner)
        ),
        max_leaves=10,
    )
)
def test_what_yaml_writes_is_read_back(data):
    assert parse_yaml(yaml.safe_dump(data), "f.yaml") == data
