import json
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator
from llguidance import LLMatcher

from llmrl.core.errors import BadInput
from llmrl.core.trials import Failure
from llmrl.prompts import replaced_by
from llmrl.proposers.prompting import may_stop
from llmrl.proposers.replies import parse_reply
from llmrl.proposers.sampler import scalar_knobs
from llmrl.proposers.schemas import advice_schema, short_schema, tuning_schema
from tests.support.toy_study import KNOBS, SOURCE, all_judged, option, start, start_with_code, tune


def prompt(evidence, name="llm", form="short"):
    question = option("proposer", name, prompt=form).sample_question(evidence, 3)
    return question.render(question.history)[-1].content


def tried(evidence, variant, kind="rejected", **fields):
    proposal = parse_reply(json.dumps(tune(variant)), evidence, 3)
    return all_judged(evidence, proposal, kind, **fields)


def measured(evidence, optimum=None, **metrics):
    measurement = replace(evidence.measurement, metrics={"score": 0.0, **metrics})
    return replace(
        evidence, measurement=measurement, problem=replace(evidence.problem, optimum=optimum)
    )


@pytest.mark.parametrize("name", ["llm", "hybrid"])
def test_the_prompt_shows_the_study(name):
    evidence = replace(start(score=1.5), notes=("Mind the gap.",))
    text = prompt(tried(evidence, {"agent.replay": 3}, reason="reward hacking"), name)
    for knob in KNOBS[:-1]:
        assert f"{knob.name}, {knob.range}: {knob.meaning}" in text
    for words in ("Cross the lake.", "Mind the gap.", "trap_rate must not rise", "score 1.5"):
        assert words in text
    assert "agent.discount 0.9," in text and "agent.replay 3: rejected, reward hacking" in text
    assert "env.slip" not in text and "real grid" not in text


def test_open_env_knobs_are_said_to_change_training_only():
    assert "always measured on the real grid" in prompt(start(tune=("*",)))


def test_history_is_bounded_and_follows_the_fixed_part():
    evidence = start()
    for replay in range(1, 8):
        evidence = tried(evidence, {"agent.replay": replay})
    text = prompt(evidence)
    assert text.count("rejected") == 2
    assert "agent.replay 7: rejected" in text
    assert text.startswith(prompt(start()).partition("Current values")[0])


def test_with_code_open_it_shows_what_a_rewrite_needs():
    evidence = start_with_code()
    terms = {"bonus": (0.5, 0.25)}
    evidence = replace(evidence, measurement=replace(evidence.measurement, terms=terms))
    failure = Failure("exception", 'Traceback:\n  File "reward", line 6\nZeroDivisionError')
    broken = {"rewards.source": SOURCE.replace("env_reward,", "1 / 0,")}
    text = prompt(tried(evidence, broken, "invalid", failure=failure), form="full")
    for words in (SOURCE, "must define reward", "Discrete(16)", "1 on reaching the goal."):
        assert words in text
    for words in ("bonus: 0.5 0.25", "line 6", '+    return {"task": 1 / 0', "rewards.bonus"):
        assert words in text
    assert '"action": "rewrite"' in text and "Declare numbers" in text
    assert "markers" not in text
    marked = start_with_code("# llmrl: begin\n# llmrl: end\n")
    assert "keep the markers" in prompt(marked, form="full")


def test_a_small_model_takes_turns_at_code_and_numbers():
    evidence = start_with_code()
    first, second = prompt(evidence), prompt(tried(evidence, {"agent.replay": 3}))
    assert "def reward" in first and "agent.discount" not in first
    assert "def reward" not in second and "agent.discount" in second


def test_text_from_models_and_users_stays_text():
    trick = "{{ 7 * 7 }} {% include 'system.jinja' %} ${oc.env:HOME}"
    evidence = replace(start_with_code(f"# {trick}\n# ```\n"), task=trick)
    text = prompt(evidence)
    assert text.count(trick) == 2 and "````python" in text


def test_a_stop_is_offered_when_solved_or_after_gains_dry_up():
    assert not may_stop(start()) and '"stop"' not in prompt(start())
    assert '"stop"' in prompt(measured(start(), optimum=1.0, score=0.99))
    idle = start()
    for replay in (1, 2, 3):
        idle = tried(idle, {"agent.replay": replay})
    assert not may_stop(idle)
    assert may_stop(replace(idle, incumbent=idle.history[0].proposal.patches[0].candidate))


def allows(evidence, reply, stop=False):
    knobs, values = evidence.space.tunable(evidence.incumbent), evidence.incumbent.values
    if reply["action"] == "advise":
        schema = advice_schema(scalar_knobs(evidence.space, evidence.incumbent), values, 3, stop)
    else:
        schema = tuning_schema(knobs, values, 1, 2, stop)
    grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema))
    assert LLMatcher.validate_grammar(grammar) == ""
    allowed = Draft202012Validator(schema).is_valid(reply)
    assert Draft202012Validator(short_schema(schema, knobs)).is_valid(reply) or not allowed
    return allowed


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"raise": "agent.discount", "from": 0.9, "to": 1}, True),
        ({"lower": "agent.discount", "from": 0.9, "to": 0}, True),
        ({"raise": "agent.replay", "from": 0, "to": 1}, True),
        ({"set": "agent.double_q", "to": True}, True),
        ({"set": "rewards.source", "to": "x = 1"}, True),
        ({"set": "rewards.source", "to": {"edits": [{"find": "0.1", "replace": "0.2"}]}}, True),
        ({"raise": "agent.discount", "from": 0.9, "to": 0.9}, False),
        ({"raise": "agent.discount", "from": 0.9, "to": 1.1}, False),
        ({"raise": "env.slip", "from": 0.1, "to": 0.5}, False),
    ],
)
def test_the_schema_agrees_with_the_parser(change, allowed):
    reply = tune([change], action="rewrite")
    assert allows(start_with_code(), reply) == allowed
    if allowed:
        assert parse_reply(json.dumps(reply), start_with_code(), 1).patches


def test_the_schema_has_a_stop_only_when_offered_and_no_move_without_room():
    stop = tune(action="stop")
    assert allows(start(), stop, stop=True) and not allows(start(), stop)
    for way, allowed in (("raise", True), ("lower", False)):
        reply = {"explanation": "", "action": "advise", "moves": [{way: "agent.replay"}]}
        assert allows(start(), reply) == allowed


@pytest.mark.parametrize(
    "slip", ["{{ evidnce }}", '{{ "Cycle " + evidence.cycle }}', "{{ n / 0 }}"]
)
def test_a_slip_in_a_users_template_is_named(slip):
    with replaced_by({"tune.jinja": slip}), pytest.raises(BadInput, match=r"your tune\.jinja"):
        prompt(start())
