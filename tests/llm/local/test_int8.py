import os
import subprocess
import sys

import pytest
import torch
from llvmlite.binding import get_host_cpu_features

from llmrl.llm.local.int8 import Int8Linear, Threads

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize(
    ("inputs", "outputs", "rows"), [(1, 1, 1), (128, 16, 4), (129, 17, 5), (576, 300, 11)]
)
def test_any_shape_is_close_to_float32(inputs, outputs, rows):
    linear, values = torch.nn.Linear(inputs, outputs), torch.randn(1, rows, inputs)
    torch.testing.assert_close(
        Int8Linear(linear, Threads())(values), linear(values), atol=0.02, rtol=0
    )


def test_an_outlier_does_not_drown_its_neighbours():
    linear, values = torch.nn.Linear(256, 32), torch.randn(3, 256)
    linear.weight[:, 7] = 0
    values[:, 7] = 1000
    assert (Int8Linear(linear, Threads())(values) - linear(values)).abs().max() < 0.03


def test_the_largest_sums_do_not_overflow_and_zeros_stay_zero():
    linear = torch.nn.Linear(1024, 16, bias=False)
    linear.weight.fill_(-1)
    layer = Int8Linear(linear, Threads())
    torch.testing.assert_close(layer(torch.ones(4, 1024)), torch.full((4, 16), -1024.0))
    assert not layer(torch.zeros(1, 1024)).any()


def test_neither_threads_nor_the_batch_change_a_bit():
    linear, values = torch.nn.Linear(1024, 1000), torch.randn(13, 1024)
    alone = Int8Linear(linear, Threads(1))
    assert torch.equal(Int8Linear(linear, Threads(3))(values), torch.stack([*map(alone, values)]))


def test_cpus_without_avx512_or_avx2_give_the_same_bits(tmp_path):
    program = """
import hashlib, numpy as np
from llmrl.llm.local.kernel import multiply
rng = np.random.default_rng(0)
out = np.zeros((13, 32), np.float32)
multiply(
    rng.integers(-127, 128, (2, 3, 2048), np.int8), rng.random((2, 3, 16), np.float32),
    rng.integers(-32767, 32768, (3, 13, 128), np.int16), rng.random((3, 13), np.float32), out, 0, 2,
)
print(out.all(), hashlib.sha256(out).hexdigest())
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    avx2 = plain | {"NUMBA_CPU_FEATURES": "+avx2" if get_host_cpu_features().get("avx2") else ""}
    native, *others = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | extra, text=True)
        for extra in ({}, avx2, plain)
    )
    assert others == [native, native]
    assert native.startswith("True")
