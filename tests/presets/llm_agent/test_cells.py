from dataclasses import replace

from llmrl.presets.llm_agent.preset import MODEL
from llmrl.presets.llm_agent.standings import sort_runs
from llmrl.search.folder import read_study
from tests.support.studies import ROOT

STUDY = ROOT / "tests/fixtures/format_1_runs/sweep/0"


def players_beside(**changes):
    """The models' rows and the notes, for a stored study and a copy with these changes."""
    record = read_study(STUDY)
    other = replace(record, spec=replace(record.spec, **changes))
    cells, notes = sort_runs([(STUDY, record), (STUDY, other)])
    return [cell.player for cell in cells if cell.role == MODEL], notes


def test_a_model_that_is_reached_another_way_is_the_same_player():
    players, notes = players_beside(llm={**read_study(STUDY).spec.llm, "timeout": 1})
    assert len(players) == 1 and "repeats another study's runs" in notes[0]


def test_a_model_with_a_users_own_prompt_is_another_player():
    (_, prompted), notes = players_beside(prompts={"act.jinja": "Choose among {{ actions }}."})
    assert "prompts.act.jinja=" in prompted and not notes
