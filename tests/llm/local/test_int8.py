import os
import subprocess
import sys

import pytest
import torch

from llmrl.llm.local.int8 import GROUP, Int8Linear, Threads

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


def test_an_outlier_does_not_drown_other_groups():
    linear, values = torch.nn.Linear(256, 32), torch.randn(3, 256)
    linear.weight[:, :GROUP] = 0
    values[:, 7] = 1000
    assert (Int8Linear(linear, Threads())(values) - linear(values)).abs().max() < 0.03


def test_the_largest_sums_do_not_overflow_and_zeros_stay_zero():
    linear = torch.nn.Linear(1024, 16, bias=False)
    linear.weight.fill_(-1)
    layer = Int8Linear(linear, Threads())
    torch.testing.assert_close(layer(torch.ones(4, 1024)), torch.full((4, 16), -1024.0))
    assert not layer(torch.zeros(1, 1024)).any()


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    linear, values = torch.nn.Linear(1024, 1001), torch.randn(13, 1024)
    alone, shared = (Int8Linear(linear, Threads(count))(values) for count in (1, 3))
    assert torch.equal(alone, shared)
    torch.testing.assert_close(shared, linear(values), atol=0.03, rtol=0)


def test_the_float_weights_are_left_alone():
    linear = torch.nn.Linear(128, 16)  # a model's last layer may share them with its embedding
    before = linear.weight.clone()
    Int8Linear(linear, Threads())
    assert torch.equal(linear.weight, before)


def test_the_runtime_s_telemetry_is_off_before_it_is_imported():
    program = "import llmrl, os, sys; "
    program += "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    assert subprocess.check_output([sys.executable, "-c", program], env=plain) == b"1 False\n"
