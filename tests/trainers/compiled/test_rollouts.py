from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.codec import decode, encode
from llmrl.core.trials import MAX_TRAJECTORY, Outcome, Trial, summarize
from llmrl.envs.physics import cartpole
from llmrl.execution.supervisor import Worker
from llmrl.trainers.playback import world_of
from llmrl.trainers.trial import plan_trial, run_trial
from tests.support.setups import train
from tests.support.tasks import (
    BALANCER,
    FINITE,
    PORTED,
    needs_mujoco,
    play,
    policy_spec,
    random_params,
)


def largest_error(name, steps=1500):
    """Step a port and Gymnasium from the same state each time. Also counts the endings."""
    world = world_of(policy_spec(name).setup)
    physics, env = world.port.physics, gymnasium.make(world.id).unwrapped
    rng, worst, endings = np.random.default_rng(0), 0.0, 0
    env.reset(seed=1)
    assert physics.start(np.random.default_rng(1)) == pytest.approx(env.state, abs=1e-15)
    for _ in range(steps):
        state = tuple(map(float, env.state))
        # Mostly push along the motion, which reaches the walls, the speed limits and the goal.
        push = np.sign(state[-1]) if rng.random() < 0.8 else rng.choice([-1, 0, 1])
        if physics.OUTPUTS == 1:
            action = float(push * rng.uniform(0, 3))
        else:
            action = int((push + 1) * (physics.OUTPUTS - 1) / 2)
        result, reward, ended = physics.step(state, action, rng)
        seen, paid, terminated, _, _ = env.step([action] if physics.OUTPUTS == 1 else action)
        assert ended == terminated
        errors = [*(np.float32(physics.observe(result)) - seen), reward - paid]
        worst = max(worst, *np.abs(errors))
        if terminated:
            endings += 1
            env.reset()
    return worst, endings


@pytest.mark.parametrize("name", PORTED[:4])
def test_ported_physics_match_gymnasium_step_by_step(name):
    worst, endings = largest_error(name)
    assert worst < 2e-6 and endings > 2


def test_a_slightly_wrong_port_would_be_noticed(monkeypatch):
    monkeypatch.setattr(cartpole, "_GRAVITY", 9.81)
    assert largest_error("cartpole")[0] > 2e-5


@pytest.mark.parametrize("env", [*PORTED, *FINITE, "gridworld_small"])
def test_compiled_and_real_episodes_agree(env):
    spec = policy_spec(env)
    assert spec.problem.engine == "compiled"
    for seed in range(4):
        params = random_params(spec, seed)
        fast, real = (play(spec, params, 2, seed, real=real, draw=True) for real in (False, True))
        if env in ("mountaincar_continuous", "acrobot"):  # these round differently
            assert fast.metrics == pytest.approx(real.metrics, rel=1e-4)
            assert fast.observations.mean == pytest.approx(real.observations.mean, abs=1e-3)
        else:
            assert fast == real


def test_a_real_trial_steps_gymnasium_and_a_compiled_one_does_not(monkeypatch):
    from gymnasium.envs.classic_control import CartPoleEnv

    spec, calls, step = policy_spec("cartpole"), [], CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda *given: calls.append(1) or step(*given))
    play(spec, BALANCER)
    assert not calls
    play(spec, BALANCER, real=True)
    assert len(calls) == 500


@pytest.mark.parametrize("env", ["maze", "nim"])
def test_q_learning_solves_the_puzzles_alike_on_both_engines(env):
    fast, slow = (
        train(env, {"training.episodes": 200}, engine=engine, draw=True)
        for engine in ("compiled", "generic")
    )
    assert fast == slow and fast.metrics["success_rate"] == 1


def test_observations_are_those_acted_on_and_pool_across_seeds():
    spec, env, seen = policy_spec("cartpole"), gymnasium.make("CartPole-v1"), []
    pusher = Candidate({"agent.params": (0.0,) * 10})
    trials = [Trial(pusher, seed) for seed in range(6)]
    for trial in trials:
        observation, ended = env.reset(seed=plan_trial(spec.setup, trial).eval_seed)[0], False
        while not ended:
            seen.append(observation.astype(float))
            observation, _, ended, _, _ = env.step(0)
    pooled = summarize([run_trial(spec.setup, trial) for trial in trials]).observations
    assert pooled.count == len(seen)
    assert pooled.mean == pytest.approx(np.mean(seen, axis=0))
    assert pooled.variance == pytest.approx(np.var(seen, axis=0))


@pytest.mark.parametrize("env", ["cartpole", "maze"])
def test_observations_and_trajectories_survive_the_worker_and_the_journal(env):
    spec = policy_spec(env)
    trial = Trial(spec.baseline, 100)
    with closing(Worker()) as worker:
        ((outcome, _),) = worker.run(spec.setup, [trial])
    assert decode(Outcome, encode(outcome)) == outcome == run_trial(spec.setup, trial)
    assert bool(outcome.observations) == (env == "cartpole")
    assert len(outcome.trajectory) == (MAX_TRAJECTORY if env == "maze" else 0)


@needs_mujoco
def test_one_mujoco_environment_serves_every_trial_and_remembers_none(monkeypatch):
    spec = policy_spec("hopper", "env.step_limit=77")
    first = play(spec, random_params(spec, 1))
    monkeypatch.setattr(gymnasium, "make", None)
    assert play(spec, random_params(spec, 2), seed=101) != first
    assert play(spec, random_params(spec, 1)) == first


def test_other_rewards_are_paid_without_changing_the_score():
    spec = policy_spec("cartpole", "rewards=weighted")
    candidate = replace(spec.baseline, values={**spec.baseline.values, "agent.params": BALANCER})
    outcome = run_trial(spec.setup, Trial(candidate, 100))
    assert (outcome.metrics["score"], outcome.training_reward) == (500, 3)
