"""The default sentence is true of the settings, and easier training is no gain."""

import json

import pytest

from llmrl.core.errors import BadInput
from tests.support import language
from tests.support.studies import ROOT, spec_of

FIXED, TWO = "env.layout='S..X/...G'", "env.layout='S..X/S..G'"
MODEL = ROOT / "tests/fixtures/format_1_language/study/reward_model.json"
CURVE = "objective.metric=curve_area"


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ([], "a slippery grid from a random start"),
        ([FIXED], "a slippery grid from a fixed start"),
        ([TWO, "env.slip=0"], "a grid from a random start"),
        (["env=gridworld_small", FIXED], "a grid from a fixed start"),
        (["env=frozenlake"], "a slippery frozen lake"),
        (["env=frozenlake", "env.kwargs.is_slippery=false"], "a frozen lake"),
        ([FIXED, "task=Leave a random start."], "Leave a random start."),
    ],
)
def test_the_default_sentence_follows_the_settings(overrides, words):
    assert words in spec_of("proposer=none", *overrides).task


@pytest.mark.model
def test_a_saved_reward_model_brings_its_sentence(tmp_path):
    file, stored = tmp_path / "model.json", json.loads(MODEL.read_text())
    saved = ["use_reward_model=true", f"language.reward_model='{file}'"]
    file.write_text(json.dumps(stored | {"tasks": ["Fall into a trap."]}))
    assert language.spec_of(*saved).task == "Fall into a trap."
    assert language.spec_of(*saved, "task=Go left.").task == "Go left."
    file.write_text(json.dumps(stored | {"tasks": ["Fall.", "Stay."]}))
    with pytest.raises(BadInput, match="Choose one with task="):
        language.spec_of(*saved)


def test_a_curve_is_no_objective_where_training_can_be_made_easier():
    with pytest.raises(BadInput, match=r"Leave env\.train_extra_slip out of tune"):
        spec_of("proposer=random", CURVE, "tune=[agent.*,env.*]")
    assert spec_of("proposer=random", CURVE).objective.metric == "curve_area"
    guided = ["proposer=guide", "llm=manual", CURVE]
    with pytest.raises(BadInput, match="Set use_curriculum=false"):
        language.spec_of(*guided)
    assert language.spec_of(*guided, "use_curriculum=false").objective.metric == "curve_area"
