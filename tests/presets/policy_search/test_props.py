import re

import pytest

from llmrl.core.errors import BadInput
from llmrl.llm.tape import read_calls
from llmrl.presets.policy_search.state import ScreensState
from tests.support.policies import BALANCER, prompts, script, search, spec_of, vectors
from tests.support.tasks import published

TELLING = "polic|reward|return|episode|state|action|agent|reinforce|observ|environment|gym|weight"


@pytest.mark.parametrize(("env", "size"), [("cartpole", 10), ("frozenlake", 16), ("nim", 11)])
def test_props_shows_only_numbers_even_when_a_reply_goes_back(tmp_path, env, size):
    replies = script(tmp_path, [9] * size, [2] * size, [2] * size, [3] * size)
    spec = spec_of(f"env={env}", "budget.cycles=2", *replies)
    search(tmp_path, spec)
    assert len(prompts(tmp_path)) == 4
    for prompt in prompts(tmp_path):
        assert not re.search(f"{TELLING}|{env}|pole|lake|stick", prompt, re.I)


def test_props_plus_describes_the_task_and_shows_a_table_s_steps(tmp_path):
    replies = script(tmp_path, [2] * 9, [1] * 9)
    spec = spec_of("env=maze", "proposer.mode=props_plus", "budget.cycles=2", *replies)
    search(tmp_path, spec)
    assert published("maze").description in prompts(tmp_path)[1]
    assert "(0, 2, -0.0111) (1, 2, -0.0111) (2, 2," in prompts(tmp_path)[1]


def test_repeats_and_values_out_of_range_go_back(tmp_path):
    near, far = [0.04, *BALANCER[1:]], [6.5, *BALANCER[1:]]
    replies = script(tmp_path, BALANCER, near, far, [0] * 10, [1.26] * 10)
    record = search(tmp_path, spec_of("budget.cycles=2", *replies))
    assert vectors(record) == [tuple(BALANCER), (1.3,) * 10]
    assert "already tried, and gave 500.00" in prompts(tmp_path)[2]
    assert "params[0] = 6.5. Each must be from -6 to 6" in prompts(tmp_path)[3]
    assert "already tried" in prompts(tmp_path)[4]


def test_the_prompt_holds_the_best_and_the_latest_and_stops_growing(tmp_path):
    poor = [[step / 10, *[0] * 9] for step in range(1, 13)]
    settings = ["proposer.best=2", "proposer.latest=3", "proposer.warmup=5", "budget.cycles=13"]
    record = search(tmp_path, spec_of(*settings, *script(tmp_path, BALANCER, *poor)))
    assert len(ScreensState.of(record).warmup) == 5 and len(record.cycles) == 13
    assert max(prompt.count("; f(params): ") for prompt in prompts(tmp_path)) == 5
    best, latest = prompts(tmp_path)[-1].split("The latest")
    assert f"best first:\nparams: {BALANCER}; f(params): 500.00" in best
    assert re.findall(r"params: \[([\d.]+)", latest)[-1] == "1.1"


@pytest.mark.model
def test_the_local_model_can_only_write_a_legal_vector(tmp_path):
    model = "llm.model=HuggingFaceTB/SmolLM2-135M-Instruct"
    settings = ["env=mountaincar_continuous", "agent.param_min=0.5", "agent.param_max=2.5"]
    search(tmp_path, spec_of(model, *settings, "proposer.warmup=2", "budget.cycles=1"))
    for call in read_calls(tmp_path):
        number = r"(0\.[5-9]|1(\.\d)?|2(\.[0-5])?)0*"
        assert re.fullmatch(rf'{{"params": \[{number}, {number}, {number}\]}}', call.reply.text)


@pytest.mark.parametrize(
    "override",
    [
        "proposer.best=-1",
        "proposer.mode=plus",
        "proposer.step_size=0",
        "proposer.comments=[hi]",
        "budget.episodes=5",
        "gate.final_looks=[1]",
        "gate.every=0",
    ],
)
def test_bad_settings_are_refused(tmp_path, override):
    name = override.partition("=")[0].replace("proposer.comments", "feedback_interval")
    with pytest.raises(BadInput, match=name):
        spec_of(override, *script(tmp_path))
