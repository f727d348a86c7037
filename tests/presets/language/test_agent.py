from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box

from llmrl.core.errors import BadInput
from llmrl.envs.key_door import KeyDoor
from llmrl.language import SkillLibrary, StateMemory
from llmrl.presets.language.curriculum import Curriculum
from llmrl.presets.language.preset import Language, Skill
from tests.support.language import DOOR, GOAL, KEY, SKILLS, SMALL, TRAP, spec_of, trial

CORNER = "the agent is in the bottom left corner"


def test_with_no_guidance_it_is_plain_q_learning():
    same = [*SMALL, "agent.learning_rate=0.3", "agent.discount=0.9", "agent.epsilon_decay=0.97"]
    guided, plain = trial(spec_of(*same)), trial(spec_of(*same, "agent=q_learning"))
    assert (guided.metrics, guided.curve) == (plain.metrics, plain.curve)


def test_skills_solve_what_flat_learning_cannot():
    spec = spec_of("env=key_door", "training.episodes=300")
    assert trial(spec).metrics["success_rate"] == 0
    assert trial(spec, values={"agent.skills": SKILLS}).metrics["success_rate"] == 1


def test_a_librarys_policy_is_followed_untrained():
    spec = spec_of("env=key_door", "env.layout='KSD..G'", "training.episodes=1")
    forward = dict.fromkeys(range(6, 18), 1)
    known = [Skill("a", KEY, {1: 3}), Skill("b", DOOR, forward), Skill("c", GOAL, forward)]
    language = replace(Language.of(spec.setup), skills=tuple(known))
    spec = replace(spec, setup=spec.setup.with_preset(language))
    outcome = trial(spec, values={"agent.skills": SKILLS})
    assert outcome.curve == (1.0,) and outcome.metrics["length"] == 6


def test_the_scores_decide_the_behaviour_and_each_reward_is_logged():
    spec = spec_of(*SMALL, "agent.learning_rate=0.5", "agent.discount=0.95")  # for a short training
    curious = {"agent.intrinsic_reward_scale": 0.1}
    trap, corner = trial(spec, {TRAP: 1.0}, values=curious), trial(spec, {CORNER: 1.0})
    assert trap.metrics["trap_rate"] > 0.8 and trap.metrics["judged_score"] > 0.7
    assert corner.behaviour[CORNER] > 0.8 and corner.metrics["trap_rate"] < 0.3
    assert set(trap.terms) == {"extrinsic", "language", "intrinsic"}
    assert (
        trap.terms["intrinsic"][0] > trap.terms["intrinsic"][-1] > 0 == corner.terms["intrinsic"][0]
    )


def test_a_goal_and_an_action_draw_the_agent():
    spec = spec_of(*SMALL, "rewards.extrinsic_weight=0", "agent.intrinsic_reward_scale=1")
    usual = trial(spec).visited
    assert trial(spec, values={"agent.goals": CORNER}).visited[CORNER] > 1.2 * usual[CORNER]
    left = {"agent.goals": "the agent moves left", "agent.exploration_fraction": 0.9}
    assert trial(spec, values=left).visited[left["agent.goals"]] > 2 * usual[left["agent.goals"]]


def test_a_new_instruction_needs_no_new_practice(tmp_path):
    spec, saved = spec_of(*SMALL), tmp_path / "agent.zip"
    assert trial(spec, {GOAL: 1.0}, model_file=saved).metrics["trap_rate"] < 0.2
    experienced = spec_of(*SMALL, f"agent.experience='{saved}'")
    assert trial(experienced, {TRAP: 1.0}, episodes=1).metrics["trap_rate"] > 0.9
    assert trial(spec, {TRAP: 1.0}, episodes=1).metrics["trap_rate"] < 0.6
    with pytest.raises(BadInput, match="does not fit this study"):
        spec_of("env=key_door", f"agent.experience='{saved}'")


def test_it_takes_continuous_actions():
    spec = spec_of("env=mountaincar_continuous", "env.step_limit=50")
    pushes = "the engine pushes back"
    assert trial(spec, {pushes: 1.0}, episodes=30, eval_episodes=1).behaviour[pushes] > 0.9


@pytest.mark.parametrize(("action", "counts"), [(1, [10, 20, 10]), (0, [30, 0, 10])])
def test_a_curriculum_advances_on_success_and_always_ends_in_the_real_thing(action, counts):
    stages = [KeyDoor("KSDG", 2, start).make() for start in ("door", "key", "start")]
    env = Curriculum(stages, advance_at=0.8, episodes=40)
    for episode in range(40):
        env.reset(seed=None if episode else 0)
        env.step(action)
    assert env.schedule.episodes_in == counts


def test_a_curriculum_changes_training_and_not_the_test():
    spec = spec_of("env=key_door", "training.episodes=60", "agent.curriculum=door_open")
    outcome = trial(spec)
    assert outcome.visited[DOOR] > 0.3 and outcome.behaviour[DOOR] == 0


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agent.skills='the agent reaches the gaol'", f"Did you mean {GOAL}"),
        ("agent.curriculum=near", "near_goal"),
        (f"agent.goals='{GOAL}'", "need curiosity"),
    ],
)
def test_guidance_that_means_nothing_is_refused(override, message):
    with pytest.raises(BadInput, match=message):
        spec_of(override)


def test_novelty_fades_near_where_the_agent_has_been():
    memory = StateMemory(Box(-1, 1, (2,)))
    for _ in range(3):
        memory.add(np.array([0.3, 0.3]))
    assert memory.novelty(np.array([0.31, 0.29])) == 0.5 and memory.novelty(np.array([-1, 0])) == 1


def test_a_library_adds_up_studies_once_and_keeps_policies_to_their_environment(tmp_path):
    library = SkillLibrary(tmp_path / "skills.json")
    for study, policy in (("one", {1: 2}), ("one", {7: 7}), ("two", {3: 0})):
        library.add(Skill(study, KEY, policy, "here", uses=10, successes=8), study=study)
    assert library.skills == [Skill("one", KEY, {1: 2, 3: 0}, "here", 20, 16)]
    assert (
        library.usable([KEY], "elsewhere")[0].policy == {} == dict(library.usable([DOOR], "here"))
    )


@pytest.mark.model
def test_a_library_finds_skills_by_meaning(tmp_path):
    library = SkillLibrary(tmp_path / "skills.json")
    library.add(Skill("fetch", KEY), Skill("unlock", DOOR), Skill("balance", "the pole is upright"))
    assert library.find("get through the gate", 1)[0].name == "unlock"
    assert library.find("stop the stick from toppling", 1)[0].name == "balance"
