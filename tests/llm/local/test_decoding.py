import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.llm.local.decoding import number_is_full


@pytest.mark.parametrize("number", ["0.999999", "-12.3456", "0." + "0" * 15, "9" * 16, "1e-10"])
def test_a_long_number_is_full(number):
    assert number_is_full(f'{{"a": {number}')
    assert not number_is_full(f'{{"a": {number[:-1]}')


@pytest.mark.parametrize("text", ["[1000000000", "[0.00000012", "[0.123456, 1", "[tru", ""])
def test_size_alone_does_not_fill_a_number(text):
    assert not number_is_full(text)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text('"\\1a\n'))
def test_digits_count_outside_strings_only(text):
    assert not number_is_full(f"[{json.dumps(text)[:-1]} 0.1234567")
    assert number_is_full(f"[{json.dumps(text)}, 0.1234567")
