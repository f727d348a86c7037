import pytest

from tests.support.tasks import MUJOCO, needs_mujoco, play, policy_spec, random_params

pytestmark = needs_mujoco


@pytest.mark.parametrize("env", MUJOCO)
def test_compiled_episodes_are_gymnasiums(env):
    spec = policy_spec(env, "env.step_limit=20" if env == "reacher" else "env.step_limit=150")
    assert spec.problem.engine == "compiled"
    for seed, scale in enumerate([0, 0.03, 0.03, 0.1, 1, 1]):
        params = [round(scale * value, 1) for value in random_params(spec, seed)]
        fast, real = (play(spec, params, 2, seed, real=real) for real in (False, True))
        # numpy's sines and sums may differ in their last bit.
        assert fast.metrics == pytest.approx(real.metrics, rel=1e-7)
        assert fast.observations.mean == pytest.approx(real.observations.mean, abs=1e-6)
        assert fast.observations.variance == pytest.approx(real.observations.variance, abs=1e-6)


def test_only_a_real_trial_steps_gymnasium(monkeypatch):
    from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv

    spec, calls, step = policy_spec("reacher"), [], ReacherEnv.step
    monkeypatch.setattr(ReacherEnv, "step", lambda *given: calls.append(1) or step(*given))
    play(spec, random_params(spec, 0))
    assert not calls
    play(spec, random_params(spec, 0), real=True)
    assert len(calls) == 50


def test_changed_rules_are_left_to_gymnasium():
    assert policy_spec("hopper", "+env.kwargs.healthy_reward=2").problem.engine == "generic"
