from contextlib import closing

import numpy as np
import pytest

from llmrl.core.learning import Transition
from tests.support.code import STEP, failure_of, option, reward_source


def test_the_shipped_reward_is_the_environments_own():
    with closing(option("rewards").make()) as reward:
        assert reward(STEP) == {"task": 0.5}


def test_the_code_gets_every_part_of_the_step():
    body = """
        return {
            "moved": (next_observation - observation).sum(), "action": action, "own": env_reward,
            "goal": signals["goal"], "ended": terminated,
        }
    """
    step = Transition(np.zeros(2), np.int64(3), np.ones(2), 0.1, {"goal": np.float32(4)}, np.True_)
    with closing(option("rewards", reward_source(body)).make()) as reward:
        assert reward(step) == {"moved": 2, "action": 3, "own": 0.1, "goal": 4, "ended": 1}


@pytest.mark.parametrize(
    ("lines", "kind", "words"),
    [
        ("pass", "exception", "reward returned None"),
        ("return {'a': [1]}", "exception", "dict of named numbers"),
        ("return signals['gaol']", "exception", "KeyError: 'gaol'"),
        ("return {'a': 10**400}", "not_finite", "the term 'a'"),
        ("return {'<b>': 1}", "output", "letters, digits"),
        ("return {f't{n}': 1 for n in range(21)}", "output", "at most 20 terms"),
    ],
)
def test_a_bad_result_is_explained(lines, kind, words):
    failure = failure_of("rewards", lines)
    assert failure.kind == kind and words in str(failure)


def test_an_answer_is_reused_only_for_the_same_step():
    source = reward_source("calls.append(1); return len(calls)", top="calls = []")
    steps = [STEP, STEP._replace(signals={"goal": 0.0}), STEP._replace(terminated=True), STEP]
    with closing(option("rewards", source).make()) as reward:
        assert [reward(step)["reward"] for step in steps] == [1, 2, 3, 1]
