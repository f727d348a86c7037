"""Metrics from `info` mean what they say, under env=custom and env=gym and in every loop."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics

from llmrl.agents.untrained import Random
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.trials import Trial
from llmrl.driver.planning.contracts import contract_rows
from llmrl.presets.language.trainer import Curriculum
from llmrl.presets.llm_agent import run as runs
from llmrl.trainers import playback
from llmrl.trainers.gym import play
from llmrl.trainers.learners import learner_for
from llmrl.trainers.plan import Parts
from llmrl.trainers.trial import plan_trial, run_trial
from tests.support.own import CORRIDOR, corridor
from tests.support.studies import spec_of

# The info of step t of 10.
INFOS = {
    "passing": lambda t: {"is_success": t == 5},
    "passing_float": lambda t: {"is_success": np.float32(t == 5)},
    "held": lambda t: {"is_success": np.array([t >= 5])},
    "scalar_arrays": lambda t: {"is_success": np.array(t == 5), "heat": np.array(1.5)},
    "once": lambda t: {"success": float(t == 5), "collision": t == 2},
    "target": lambda t: {"goal": 7, "is_success": False},
    "final": lambda t: {"t": t, **({"fuel": 30.0, "stats": {"laps": 4}} if t == 10 else {})},
    "placeholder": lambda t: {"fuel": 30.0 if t == 10 else np.nan, "unknown": np.nan},
    "zero_until_end": lambda t: {"fuel": 30.0 * (t == 10)},
    "now_and_then": lambda t: {"bump": 1.0} if t % 5 == 0 else {},
    "many": lambda t: {f"a{n:02}": n for n in range(40)},
    "broken": lambda t: {"heat": {4: np.inf, 5: -np.inf, 6: np.nan}.get(t, 1.0)},
    "unsure": lambda t: {"is_success": t == 10, "collision": np.nan if t == 4 else 0.0},
    "nothing": lambda t: {},
}


class Clock(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(11), spaces.Discrete(2)

    def __init__(self, kind="nothing", reuse=False):
        self.kind, self.kept = kind, {} if reuse else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        info = {} if self.kept is None else self.kept
        info.update(INFOS[self.kind](self.t))
        return self.t, 2.0, False, self.t == 10, info


def recorded(**kwargs):
    return RecordEpisodeStatistics(Clock(**kwargs))


CUSTOM = ["env=custom", f"env.entry_point={__name__}:Clock"]
GYM = ["env=gym", "env.id=InfoClock-v0"]
SHORT = ["proposer=none", "training.episodes=3", "training.eval_episodes=3"]


@pytest.fixture(autouse=True)
def registered():
    gymnasium.register("InfoClock-v0", Clock, max_episode_steps=10)
    yield
    del gymnasium.registry["InfoClock-v0"]


def clock(kind, *more, env=CUSTOM):
    return spec_of(*SHORT, *env, f"+env.kwargs.kind={kind}", *more)


def metrics(spec):
    return run_trial(spec.setup, Trial(spec.baseline, 0)).metrics


@pytest.mark.parametrize("env", [CUSTOM, GYM])
@pytest.mark.parametrize(
    ("kind", "more", "rate"),
    [
        ("passing", [], 1),
        ("passing_float", [], 1),
        ("passing", ["env.info.is_success=last"], 0),
        ("passing_float", ["env.info.is_success={episode:last,meaning:Docked}"], 0),
        ("held", ["env.info.is_success=last"], 1),
        ("scalar_arrays", ["env.info.heat=sum"], 1),
        ("once", [], 1),
        ("once", ["env.info.success=last"], 0),
        ("target", [], 0),
    ],
)
def test_success_is_counted_as_asked(env, kind, more, rate):
    assert metrics(clock(kind, *more, env=env))["success_rate"] == rate


def test_any_rate_can_be_taken_at_the_last_step():
    assert metrics(clock("once"))["collision_rate"] == 1
    assert metrics(clock("once", "env.info.collision=last"))["collision_rate"] == 0


@pytest.mark.parametrize(("way", "success"), [("last", False), ("any", True)])
def test_every_loop_counts_success_alike(way, success):
    spec = clock("passing", f"env.info.is_success={way}")
    setup, parts = spec.setup, Parts.of(spec.setup, spec.baseline)
    with playback.player(setup, spec.baseline, 0, parts.scoring) as episode:
        assert episode(0).success is success
    assert next(playback.episode_stats(setup, spec.baseline, 0, 1)).success is success
    assert rolled_out(spec)["success_rate"] == success
    with learner_for(plan_trial(setup, Trial(spec.baseline, 0))) as learner:
        list(play(learner.env, lambda _: 0, 0))
        assert learner.env.episodes[0].success is success
    stages = [parts.training.make(), parts.training.make()]
    course = Curriculum(stages, 0.8, 100, parts.training.final_signals)
    for _ in range(11):
        list(play(course, lambda _: 0, 0))
    assert course.schedule.episodes_in[1] == success


def rolled_out(spec):
    parts, rollout = Parts.of(spec.setup, spec.baseline), runs.Rollout()
    list(runs.roll_out(parts, Random().make, 0, 25, rollout))
    return runs.metrics_of(rollout, parts.scoring)


@pytest.mark.parametrize("more", [[], ["env.kwargs.reuse=true"], ["env.info.fuel=mean"]])
def test_a_key_of_the_episodes_end_is_not_averaged_over_its_steps(more):
    spec = clock("final", *more)
    for found in metrics(spec), rolled_out(spec):
        assert (found["fuel"], found["stats_laps"], found["t"]) == (30, 4, 5.5)


@pytest.mark.parametrize("kind", ["placeholder", "zero_until_end"])
def test_nor_is_one_that_has_a_placeholder_until_then(kind):
    assert metrics(clock(kind))["fuel"] == 30


@pytest.mark.parametrize("way", ["mean", "sum", "max", "any"])
def test_nan_fails_a_trial_only_where_it_is_judged(way):
    heat = f"env.info.heat={way}"
    for found in metrics(spec := clock("broken", heat)), rolled_out(spec):
        assert found["score"] == 20 and "heat" not in found
    for judged in (
        ["objective.metric=heat", "objective.goal=minimize"],
        ["+guardrails.heat={goal:minimize,margin:1}"],
    ):
        with pytest.raises(TrialError, match="heat is NaN"):
            metrics(clock("broken", heat, *judged))


def test_nan_in_a_flag_leaves_its_rate_out_unless_that_is_judged():
    for found in metrics(spec := clock("unsure")), rolled_out(spec):
        assert found["success_rate"] == 1 and "collision_rate" not in found
    with pytest.raises(TrialError, match="collision_rate is NaN"):
        metrics(clock("unsure", "+guardrails.collision_rate={goal:minimize,margin:1}"))


def test_a_key_that_comes_now_and_then_is_0_in_between():
    assert metrics(clock("now_and_then"))["bump"] == pytest.approx(0.2)


@pytest.mark.parametrize("steps", [10, 4])
@pytest.mark.parametrize(
    "more",
    [
        ["env.wrappers=[gymnasium.wrappers:RecordEpisodeStatistics]"],
        ["env.wrappers=[gymnasium.wrappers:RecordEpisodeStatistics]", "env.kwargs.reuse=true"],
        [f"env.entry_point={__name__}:recorded"],
    ],
)
def test_recorded_episode_statistics_equal_the_score_and_length(more, steps):
    found = metrics(clock("nothing", f"env.step_limit={steps}", *more))
    assert (found["episode_r"], found["episode_l"]) == (2 * steps, steps)
    assert "episode_t" not in found


def test_keys_that_random_play_never_reaches(tmp_path):
    text = CORRIDOR.replace("length=4", "length=30").replace("Discrete(9)", "Discrete(31)")
    text = text.replace('info["is_success"] = True', "info.update(is_success=True, prize=60.0)")
    always_right = ["agent=policy", f"agent.params={[1] * 31}", "env.info.prize={meaning:Won}"]
    spec = spec_of("proposer=none", *corridor(tmp_path, text), *always_right)
    assert "unseen" in spec.setup.env["info"]["prize"]
    assert (metrics(spec)["success_rate"], metrics(spec)["prize"]) == (1, 60)


def test_a_named_key_past_the_first_thirty_was_seen():
    spec = clock("many", "env.info.a35=max")
    assert "unseen" not in spec.setup.env["info"]["a35"] and metrics(spec)["a35"] == 35


def test_env_gym_reads_only_success_unless_told():
    assert "info" not in clock("final", env=GYM).setup.env
    found = metrics(clock("final", "env.info.fuel=mean", env=GYM))
    assert found["fuel"] == 30 and not {"t", "success_rate"} & found.keys()
    with pytest.raises(BadInput, match="would do nothing"):
        spec_of("env=gym", "env.id=FrozenLake-v1", "env.info.prob=mean")


@pytest.mark.parametrize("env", [CUSTOM, GYM])
def test_check_points_from_the_default_objective_to_success(env):
    assert (
        "objective.metric=success_rate" in dict(contract_rows(clock("held", env=env)))["objective"]
    )
    chosen = [clock("held", f"objective.metric={m}", env=env) for m in ("score", "success_rate")]
    for spec in (*chosen, clock("nothing", env=env), spec_of("proposer=none")):
        assert "objective" not in dict(contract_rows(spec))
