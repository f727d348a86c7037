"""The linear learner. Scores that the tests write themselves stand for a reward model's."""

from dataclasses import replace

import numpy as np
import pytest

from llmrl.core.errors import BadInput, BadReply
from llmrl.presets.language.behaviour import BehaviourObserver, clause_shares
from llmrl.presets.language.guidance import Brief, ask_skills
from llmrl.presets.language.preset import Language, Scores
from llmrl.presets.language.rollouts import Rollouts
from llmrl.report.study_text import claim
from llmrl.search.folder import read_study, write_spec
from llmrl.trainers.checkpoints import read_checkpoint
from llmrl.trainers.gym import play
from llmrl.trainers.plan import Parts
from llmrl.trainers.playback import evaluate_candidate
from tests.support.language import PRESET, skills_reply, spec_of, trial
from tests.support.studies import run, scripted

LEFT, MIDDLE, RIGHT = (
    f"the cart is {place}" for place in ("on the left", "in the middle", "on the right")
)
SLOW, FAST, FALLS = "the cart moves slowly", "the cart moves fast", "the pole falls over"
CARTPOLE = ["env=cartpole", "training.eval_episodes=2"]


@pytest.fixture(scope="module")
def usual():
    return spec_of(*CARTPOLE)


@pytest.fixture(scope="module")
def off_center():
    return spec_of(*CARTPOLE, "env.random_start=true", f"agent.skills='center: {MIDDLE}'")


@pytest.mark.parametrize(("side", "sign"), [(LEFT, -1), (RIGHT, 1)])
def test_the_cart_goes_to_the_better_side_though_both_beat_the_middle(usual, side, sign):
    metrics = trial(usual, {side: 0.1, MIDDLE: -0.5, FALLS: -1.0}).metrics
    assert sign * metrics["cart_position"] > 0.5 and metrics["length"] >= 400


def test_the_scores_set_the_carts_speed(usual):
    slow, fast = (trial(usual, {speed: 0.5, FALLS: -1.0}).metrics for speed in (SLOW, FAST))
    assert slow["cart_speed"] < 0.13 < 0.25 < fast["cart_speed"]


def test_compiled_episodes_are_those_of_gymnasium(off_center):
    parts, language = Parts.of(off_center.setup, off_center.baseline), Language.of(off_center.setup)
    env, book = parts.scoring.make(), language.phrasebook
    agent = parts.make_agent(env, 0)
    agent.weights[:, :, 0] = [[0.4, 0.2, 0, 0, 0], [0, 0.3, 1, 1.5, 0.1]]
    rollouts, skills_done = Rollouts(book, agent.subgoals, 0), set()
    for seed in (0, 3, 4):
        observer = BehaviourObserver(language, 500)
        observer.begin()
        steps = [step for step, _ in play(env, agent.policy().act, seed)]
        for step in steps:
            observer.see(step)
        start = parts.scoring.port.physics.start(np.random.default_rng(seed))
        episode = rollouts.play(parts.scoring, agent.matrices(agent.weights), start)
        counts = dict(zip(rollouts.captions, episode.steps.sum(axis=0), strict=True))
        assert episode.length == len(steps) and clause_shares(book, counts, 1) == observer.shares()
        speed = np.mean([abs(step.next_observation[1]) for step in steps])
        assert observer.metrics()["cart_speed"] == pytest.approx(speed, rel=1e-5)
        skills_done.add(tuple(episode.steps.any(axis=1)))
    assert (True, True) in skills_done  # the skill acted, and then handed over


def test_a_skill_centers_the_cart_and_is_saved(off_center, tmp_path):
    saved, setup = tmp_path / "agent.zip", off_center.setup
    outcome = trial(off_center, model_file=saved, eval_episodes=6)
    flat = trial(off_center, values={"agent.skills": ""}, eval_episodes=6)
    assert outcome.behaviour[MIDDLE] > 0.85 and outcome.terms["skills"][-1] > 400
    assert "skills" not in flat.terms
    begun, done = read_checkpoint(saved).agent["skill.1.counts"]
    assert begun == setup.training.episodes > done > begun / 2
    loaded = evaluate_candidate(setup, off_center.baseline, 0, 6, saved, setup.presets)
    assert loaded.metrics["cart_position"] == outcome.metrics["cart_position"]


def test_the_guide_is_offered_the_subgoals_that_the_comparisons_liked(usual):
    untaught = Language.of(usual.setup)
    row = tuple(0.2 if clause in (RIGHT, SLOW) else -0.1 for clause in untaught.phrasebook.clauses)
    taught = replace(untaught, scores=Scores((row,)))
    assert taught.subgoals == (RIGHT, SLOW)
    assert LEFT in untaught.subgoals and LEFT in replace(taught, only_liked_subgoals=False).subgoals
    with pytest.raises(BadReply, match="is not one of"):
        ask_skills(Brief("A task.", taught)).read(skills_reply(LEFT))


def test_a_new_instruction_starts_from_the_saved_policy(usual, tmp_path):
    saved = tmp_path / "agent.zip"
    trial(usual, model_file=saved, episodes=720)
    experienced = spec_of(*CARTPOLE, f"agent.experience='{saved}'")
    assert trial(experienced, episodes=1).metrics["length"] > 400
    assert trial(usual, episodes=1).metrics["length"] < 20
    with pytest.raises(BadInput, match="holds no table"):
        spec_of(*CARTPOLE, f"agent.experience='{saved}'", "agent.learner=table")


def test_a_curriculum_shortens_the_first_episodes_only(usual):
    outcome = trial(usual, values={"agent.curriculum": "short; medium"})
    assert outcome.curve[0] <= 50 and outcome.curve[-1] > 400 and outcome.metrics["length"] > 400
    assert outcome.env_steps < trial(usual).env_steps
    assert list(Language.of(spec_of(*CARTPOLE, "env.step_limit=100").setup).versions) == ["short"]


def test_a_goal_draws_the_search(usual):
    curious = {"agent.intrinsic_reward_scale": 10.0, "agent.exploration_fraction": 1.0}
    left, right = (trial(usual, values={**curious, "agent.goals": g}) for g in (LEFT, RIGHT))
    assert left.visited[LEFT] > right.visited[LEFT] and right.visited[RIGHT] > left.visited[RIGHT]


def test_what_needs_the_table_gets_it(usual):
    assert usual.setup.agent["learner"] == "cmaes" and "random_start" not in usual.setup.env
    assert "agent.discount" not in usual.baseline.values
    table = spec_of(*CARTPOLE, "agent.discount=0.9")
    assert table.setup.agent["learner"] == "table"
    assert 0 < trial(table, episodes=3).metrics["cart_speed"] < 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["agent.learner=cmaes"], "needs compiled physics"),
        ([*CARTPOLE, "agent.learner=cmaes", "agent.replay=2"], "a setting of the table"),
        ([*CARTPOLE, "rewards=native", "agent.sigma=2"], "is for CMA-ES"),
        ([*CARTPOLE, "agent.learner=linear"], "Use table, cmaes or auto"),
        (["env=mountaincar", "+env.random_start=true"], "is for CartPole"),
    ],
)
def test_a_learner_that_cannot_be_used_is_refused(overrides, message):
    with pytest.raises(BadInput, match=message):
        spec_of(*overrides)


def test_the_result_says_first_that_the_sentence_changed_nothing(tmp_path):
    # The cart starts in the middle, so this skill is done at once and cannot raise the score.
    reply = skills_reply(MIDDLE)
    quick = ["use_reward_model=false", "objective.metric=score", "budget.cycles=1", "test_seeds=2"]
    quick += ["gate.screen_seeds=2", "env.step_limit=30", "training.episodes=360"]
    run(tmp_path, *scripted(tmp_path, reply)[:2], *PRESET, *CARTPOLE, *quick)
    record = read_study(tmp_path)
    assert claim(record).startswith("The sentence has not changed the agent")
    record.accepted.append(record.cycles[0].proposal.patches[0].candidate)
    assert claim(record).startswith("The sentence is not shown to have improved")

    # Whatever is taken from a study is used with that study's own clauses.
    language = Language.of(record.spec.setup)
    book = replace(language.phrasebook, states=language.phrasebook.states[::2])
    setup = record.spec.setup.with_preset(replace(language, phrasebook=book))
    (tmp_path / "spec.json").unlink()
    write_spec(tmp_path, replace(record.spec, setup=setup))
    again = spec_of(*CARTPOLE, "env.step_limit=30", f"agent.experience='{tmp_path}/best_model.zip'")
    assert Language.of(again.setup).phrasebook == book
