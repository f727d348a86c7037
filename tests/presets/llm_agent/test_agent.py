import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.errors import BadReply
from llmrl.presets.llm_agent.agent import parse_action
from llmrl.presets.llm_agent.plan import sample_questions
from llmrl.presets.llm_agent.run import make_player
from llmrl.trainers.problem import spaces_of
from tests.support.studies import spec_of

ENVS = ["frozenlake", "cliffwalking", "cartpole", "mountaincar", "blackjack", "acrobot"]
FRAME = (
    "you are in an environment your goal is to maximize cumulative reward reply with one of the "
    "available actions as a number and nothing else state last none action episode over "
    "total choose"
)


def playing(*overrides):
    return spec_of("experiment=llm_as_agent", *overrides)


def text_of(question):
    return "\n".join(message.content for message in question.render(question.history))


def after_two_episodes(*overrides):
    spec = playing(*overrides)
    player = make_player(spec)(*spaces_of(spec.setup.env), 0)
    player.observe(0, 2, 0.25, 1, False, False)
    player.observe(1, 1, -7.0, 5, True, False)
    player.observe(0, 3, 0.5, 4, False, False)
    return text_of(player.question(4))


@pytest.mark.parametrize("env", ENVS)
def test_no_word_of_a_prompt_depends_on_the_task(env):
    last = text_of(sample_questions(playing(f"env={env}", "training.steps=250"))[-1])
    assert set(re.findall(r"[^\W\d]+", last.lower())) == set(FRAME.split())


@pytest.mark.parametrize("env", ENVS)
def test_describe_adds_the_task_and_what_the_actions_mean(env):
    spec = playing(f"env={env}", "agent.describe=true", "training.steps=1")
    text = text_of(sample_questions(spec)[0])
    assert spec.task in text and re.search(r"Actions? 0|An action is", text)


def test_history_crosses_episodes_with_each_ones_last_reward():
    assert after_two_episodes().partition("\n\n")[2] == (
        "State: 0\nLast reward: none\nAction: 2\n\n"
        "State: 1\nLast reward: 0.25\nAction: 1\n\n"
        "State: 5\nLast reward: -7\nEpisode over. Total reward: -6.75\n\n"
        "State: 0\nLast reward: none\nAction: 3\n\n"
        "State: 4\nLast reward: 0.5\nAvailable actions: 0, 1, 2, 3\nChoose action:"
    )


def test_history_can_be_cleared_each_episode_or_left_out():
    cleared = after_two_episodes("agent.history=episode")
    assert re.findall(r"Action: (\d)", cleared) == ["3"] and "-7" not in cleared
    assert "Action:" not in after_two_episodes("agent.memory=0")


@pytest.mark.parametrize(
    "reply",
    [
        "2",
        " 2.\n",
        "**2**",
        "2.0",
        "Action: 2",
        '{"action": 2}',
        "<think>0 or 1? No, 3.</think>2",
        "Action 1 gave -1 in state 3, so I choose action 2.",
        "2\n\nState 0 paid 1 before.",
        "2 (right)",
        "Action 2 is best.",
        '{"action": 2, "reason": "it paid 1"}',
        "I won't take action 1, and choose 2.",
    ],
)
def test_a_reply_that_chooses_one_action_is_understood(reply):
    assert parse_action(reply, range(4)) == 2


@pytest.mark.parametrize(
    "reply",
    [
        *("left", "4", "-1", "1.5", "0 or 1", "Action 0, 1", "1e3", "21"),
        *("I will not take action 1.", "Avoid 3", "I reached state 2.", "Action 2 was bad."),
    ],
)
def test_any_other_reply_is_sent_back_with_the_legal_actions(reply):
    with pytest.raises(BadReply, match="one of 0, 1, 2, 3"):
        parse_action(reply, range(4))


@given(st.text(st.sampled_from([*"0123-+.,: \n٣e", "a", "\ud800"]) | st.characters()))
def test_no_reply_gives_an_illegal_action(reply):
    try:
        assert parse_action(reply, range(-1, 3)) in range(-1, 3)
    except BadReply as error:
        assert "Reply with" in str(error)
