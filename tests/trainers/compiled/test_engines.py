import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from llmrl.agents import tabular
from llmrl.runtime.jit import cache_folder
from llmrl.trainers.compiled import pcg
from tests.support.setups import train

SHORT = {"training.episodes": 40, "training.eval_episodes": 10}
TECHNIQUES = {
    "agent.double_q": True,
    "agent.replay": 2,
    "agent.curiosity": 0.3,
    "agent.count_bonus": 0.2,
    "agent.ucb": 0.4,
    "agent.initial_value": 0.5,
}


def on_both(env, changes, **options):
    return [
        train(env, SHORT | changes, engine=engine, draw=True, **options)
        for engine in ("compiled", "generic")
    ]


@pytest.mark.parametrize(
    ("env", "changes"),
    [
        ("gridworld", {}),
        ("gridworld", {"env.train_extra_traps": 5, "env.train_start_radius": 0.3}),
        ("gridworld_small", {"env.slip": 0.2, "rewards.trap": -0.1, **TECHNIQUES}),
        *[("gridworld_small", {name: value}) for name, value in TECHNIQUES.items()],
        ("frozenlake", {"training.episodes": 400}),
        ("frozenlake", {"env.kwargs": {"map_name": "8x8", "success_rate": 0.8}}),
        # Long enough for the replay buffer to wrap round.
        (
            "cliffwalking",
            {
                "env.kwargs": {"is_slippery": True},
                "env.step_limit": 1000,
                "agent.epsilon_end": 1.0,
                "agent.replay": 1,
                "training.episodes": 16,
                "training.eval_episodes": 1,
            },
        ),
        ("cliffwalking", {}),
        ("gym", {"env.id": "Taxi-v4", "env.step_limit": 50}),
        ("gym", {"env.id": "Taxi-v4", "env.step_limit": 50, "env.kwargs": {"is_rainy": True}}),
    ],
)
def test_the_engines_agree_bit_for_bit(env, changes):
    compiled, generic = on_both(env, changes)
    assert compiled == generic


def test_the_engines_agree_on_the_signals_of_a_real_environment():
    compiled, generic = on_both("frozenlake", {}, rewards="weighted")
    assert compiled == generic
    assert set(compiled.terms) == {"goal", "trap", "move"}


def test_the_comparison_notices_a_wrong_update(monkeypatch):
    """The negative control: the Python side alone treats every step as the last."""
    compiled = train("gridworld_small", SHORT, engine="compiled")
    update = tabular.update
    monkeypatch.setattr(tabular, "update", lambda *given: update(*given[:6], True, given[7]))
    assert train("gridworld_small", SHORT, engine="generic").curve != compiled.curve


def test_compiled_draws_are_numpys():
    draws = numba.njit(lambda rng: [rng.random() for _ in range(2000)])
    for seed in (0, 100, 2**31 - 1):
        assert draws(pcg.stream(seed)) == np.random.default_rng(seed).random(2000).tolist()


def test_an_edited_source_gets_a_new_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    source, folders = tmp_path / "rule.py", []
    for text in ("rate = 1", "rate = 2", "rate = 1"):
        source.write_text(text)
        folders.append(cache_folder([source], "plain"))
    assert folders[0] == folders[2] != folders[1]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(source))
    assert cache_folder([source], "plain") is None


def test_processes_can_fill_an_empty_cache_at_once(tmp_path):
    def start():
        code = "from tests.support.setups import train; print(train('frozenlake'))"
        return subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parents[3],
            env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            text=True,
        )

    printed = [process.communicate()[0] for process in [start(), start()]]
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    printed.append(start().communicate()[0])
    assert printed == [f"{train('frozenlake')}\n"] * 3
    assert len(written) == 2
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
