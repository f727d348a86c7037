from dataclasses import replace

import pytest

from llmrl.config.reader import Reader
from llmrl.core.events import SHARED
from llmrl.core.preset import PRESETS, preset_class
from llmrl.core.record import State
from llmrl.driver.preset_driver import Driver
from llmrl.presets.language.preset import Language
from llmrl.presets.language.reward_model import LanguageRewardModel, model_class
from llmrl.presets.online_shaping.state import SegmentState, Trained
from llmrl.report.views import Views
from llmrl.search.callback import Callback
from llmrl.search.folder import read_spec, read_study, write_spec
from llmrl.trainers.trial import Trainer
from tests.support.studies import ROOT

ROLES = {base.role: base for base in (Reader, State, Callback, Trainer, Views, Driver)}
FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_fills_known_roles_and_overrides_only_declared_hooks(name):
    kind = preset_class(name)
    assert kind.name == name
    for role in kind.hooks:
        base = ROLES[role]
        hook = base.of_preset(kind)
        assert isinstance(hook, base)
        own = {key for key, value in vars(type(hook)).items() if callable(value) and key[0] != "_"}
        assert role == "state" or own <= set(dir(base))  # a misspelt hook would never be called


def test_events_keep_the_names_that_journals_store():
    states = [State.of_preset(preset_class(name)) for name in PRESETS]
    own = [kind.__name__ for state in states for kind in state.own_events]
    stored = ["Compared", "Taught", "Played", "WarmStarted", "Trained"]
    assert own == [*stored, "WarmedUp", "Confirmed", "Commented"]
    assert not {kind.__name__ for kind in SHARED} & set(own)


@pytest.mark.parametrize(
    ("fixture", "presets"),
    [
        ("format_1/study", []),
        ("format_1_language/study", ["language"]),
        ("format_1_policy_search/study", ["policy_search"]),
        ("format_1_segments/study", ["online_shaping"]),
        ("summaries/llm_agent/study", ["llm_agent"]),
    ],
)
def test_a_spec_of_format_1_finds_its_presets_and_is_stored_again_whole(fixture, presets, tmp_path):
    spec = read_spec(FIXTURES / fixture)
    assert [preset.name for preset in spec.setup.presets] == presets
    write_spec(tmp_path, spec)
    assert read_spec(tmp_path) == spec


def test_the_reward_model_that_a_stored_study_names_is_found():
    teaching = Language.of(read_spec(FIXTURES / "format_1_language/study").setup).teaching
    assert issubclass(model_class(teaching.model_type), LanguageRewardModel)


def test_later_events_leave_a_snapshot_s_state_as_it_was():
    record = read_study(FIXTURES / "format_1_segments/study")
    copy, segments = record.snapshot(), SegmentState.of(record).segments
    record.apply(Trained(replace(segments[-1], metrics={})), record.seconds)
    assert len(SegmentState.of(record).segments) == len(segments) + 1
    assert SegmentState.of(copy).segments == segments
