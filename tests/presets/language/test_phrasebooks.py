import numpy as np
import pytest

from llmrl.core.errors import BadInput
from llmrl.envs.key_door import KeyDoor
from llmrl.presets.language.preset import Language
from llmrl.trainers.playback import world_of
from tests.support.language import DOOR, GOAL, KEY, TRAP, spec_of, trial


def words(spec, action, reached, terminated=False):
    book = Language.of(spec.setup).phrasebook
    return book.words(book.caption(action, reached, terminated))


def test_a_grid_step_is_told_by_its_cell_even_just_after_sensing():
    spec = spec_of("env.layout='S.X...../......../......../.......G'")
    told = ("in the top left corner", "far from the goal", "next to a trap")
    place = tuple(f"the agent is {phrase}" for phrase in told)
    assert words(spec, 1, 1) == (*place, "the agent moves right")
    assert words(spec, 4, 1 + 32 * 3) == (*place, "the agent stops to sense")
    assert words(spec, 1, 2, True) == (TRAP,) and words(spec, 1, 31, True) == (GOAL,)


def test_moves_follow_each_environments_own_numbering():
    assert words(spec_of("env=frozenlake"), 0, 4)[-1] == "the agent moves left"
    assert words(spec_of("env=cliffwalking"), 0, 24)[-1] == "the agent moves up"


def test_continuous_states_and_actions_are_cut_into_phrases():
    pole = words(spec_of("env=cartpole"), 0, np.array([-1.0, -0.3, 0, 0]))
    assert pole[:3] == ("the cart is on the left", "the cart moves fast", "the pole is upright")
    car = words(spec_of("env=mountaincar_continuous"), np.array([0.9]), np.array([0.3, 0.05]))
    assert car == (
        "the car is up the right hill", "the car goes forward fast", "the engine pushes forward",
    )  # fmt: skip


def test_names_give_any_environment_words_and_a_guided_agent():
    names = ["language.observations=[null,the height,the spin]", "language.actions=[the torque]"]
    spec = spec_of("env=gym", "env.id=Pendulum-v1", "objective.metric=score", *names)
    said = words(spec, np.array([-2.0]), np.array([0.0, 0.9, 0.0]))
    assert said == ("the height is high", "the spin is in the middle", "the torque is low")
    outcome = trial(spec, {"the height is high": 1.0}, episodes=2, eval_episodes=1)
    assert 0 < sum(list(outcome.behaviour.values())[:3]) == pytest.approx(1, abs=0.01)


def test_whole_numbers_are_told_as_they_are():
    spec = spec_of("env=blackjack", "language.observations=[the hand,null,the ace]")
    assert words(spec, 1, (17, 3, 0)) == ("the hand is 17", "the ace is 0", "action 1 is taken")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=acrobot"], "Name each number in order"),
        (["env=cartpole", "language.observations=[x]"], "1 name, and the observation has 4"),
        (["env=cartpole", "language.observations=[x,x,y,z]"], "would mean two things"),
        (["env=cartpole", "language.observations=['a, b',x,y,z]"], "cannot be a phrase"),
        (["env=cartpole", "language.observations=[w,x,y,z]", "language.actions=[go]"], "are 2"),
        (["env=key_door", "env.layout='S.D.K.G'"], "key behind the door"),
        (["env=key_door", "env.layout='S.K.G'"], "one each of"),
        (["+language.versions.big={meaning:Larger,env:{size:20}}"], "other observations"),
        (["+language.versions.odd={meaning:Odd,env:{sise:5}}"], "Did you mean env.size"),
    ],
)
def test_words_that_do_not_fit_are_refused(overrides, message):
    with pytest.raises(BadInput, match=message):
        spec_of(*overrides)


def test_the_door_opens_only_to_the_key_and_only_the_goal_pays():
    world = KeyDoor("KSD.G", step_limit=20)
    env, seen = world.make(render=True), []
    env.reset(seed=0)
    for action in (1, 3, 1, 1, 1, 1):
        observation, reward, ended, _, info = env.step(action)
        seen.append((observation, reward, ended, [n for n, v in info["signals"].items() if v]))
    assert seen == [
        (1, 0, False, []), (5, 0, False, ["key"]), (6, 0, False, []),
        (12, 0, False, ["door"]), (13, 0, False, []), (14, 1, True, ["goal"]),
    ]  # fmt: skip
    assert env.render().shape == (96, 480, 3)


def test_an_easier_start_never_reaches_the_score():
    spec = spec_of("env=key_door", "env.train_start=door")
    assert words(spec, 0, world_of(spec.setup).start)[0] not in (KEY, DOOR)
    outcome = trial(spec, episodes=200)
    assert outcome.curve[-1] > 0.5 and outcome.metrics["success_rate"] == 0
