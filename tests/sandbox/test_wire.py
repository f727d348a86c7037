import json
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.sandbox.wire import pack, unpack

atoms = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
keys = atoms | st.tuples(atoms, atoms)
plain = st.recursive(
    atoms | st.booleans() | st.sets(keys, max_size=3),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


def sent(value):
    return unpack(json.loads(json.dumps(pack(value))))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(plain)
def test_plain_data_arrives_unchanged(value):
    assert sent(value) == value


def test_an_array_keeps_its_type_and_shape_and_can_be_written():
    array = np.arange(6, dtype=np.float32).reshape(2, 3).T
    copy = sent(array)
    assert copy.dtype == array.dtype and np.array_equal(copy, array) and copy.flags.writeable


def test_a_defaultdict_keeps_its_default():
    copy = sent(defaultdict(lambda: [0.0], {(np.int64(1), 2): [3.0]}))
    copy["new"].append(1)
    assert (copy[1, 2], copy["newer"]) == ([3.0], [0.0])


@pytest.mark.parametrize("value", [object(), len, np.array([None])])
def test_anything_else_is_refused(value):
    with pytest.raises(TypeError, match="not plain data"):
        pack(value)
