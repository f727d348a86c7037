import pytest

from tests.support.own import write
from tests.support.studies import spec_of

RACE = "budget.trainings=40"


@pytest.mark.parametrize(
    ("overrides", "proposer"),
    [
        ([RACE], "sampler"),
        ([], "llm"),
        ([RACE, "llm=local"], "llm"),
        ([RACE, "llm.threads=1"], "llm"),
        ([RACE, "notes=[Explore.]"], "llm"),
        ([RACE, "rewards=code"], "llm"),
    ],
)
def test_a_race_over_numbers_asks_the_local_model_only_if_the_user_wants_one(overrides, proposer):
    assert spec_of(*overrides).choices["proposer"] == proposer


@pytest.mark.parametrize(
    ("line", "proposer"),
    [("", "sampler"), ("llm: local", "llm"), ("defaults: [{override /proposer: llm}]", "llm")],
)
def test_a_project_may_ask_for_it_too(line, proposer, tmp_path):
    write(tmp_path / "conf/project.yaml", f"{line}\nbudget: {{trainings: 40}}\n")
    assert spec_of(config_dir=tmp_path / "conf").choices["proposer"] == proposer
