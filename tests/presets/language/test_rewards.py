import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.watcher import Watcher
from llmrl.language import LanguageRewardModel, RobustLanguageRewardModel, load_preferences
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Reply
from llmrl.presets.language.clips import Pairs, contrast, gather_clips
from llmrl.presets.language.comparisons import as_comparisons, save_preferences
from llmrl.presets.language.labelling import ModelLabeller
from llmrl.presets.language.preset import Comparison, Language, Scores
from llmrl.presets.language.views import warning_rows
from llmrl.trainers.playback import world_of
from tests.llm.test_conversation import Puppet
from tests.support.language import (
    FAR,
    GOAL,
    NEAR,
    SMALL,
    TO_GOAL,
    TO_TRAP,
    TRAP,
    by_rule,
    spec_of,
    trial,
)

CSV = f'a,b,preferred\n"{NEAR}, it moves / {GOAL}",{TRAP},a\n{FAR},{FAR},tie\n'
READ = [
    Comparison("Go.", ((NEAR, "it moves"), (GOAL,)), ((TRAP,),), "a", "file labels.csv"),
    Comparison("Go.", ((FAR,),), ((FAR,),), "tie", "file labels.csv"),
]


@pytest.fixture(scope="module")
def clips():
    spec = spec_of(*SMALL)
    return gather_clips(world_of(spec.setup), Language.of(spec.setup).phrasebook, 4000, 2, 150, 0)


def at_random(task, clips, number, seed=0):
    pairs = np.random.default_rng(seed).integers(len(clips), size=(number, 2))
    return [by_rule(task, clips[a], clips[b]) for a, b in pairs]


@pytest.mark.parametrize(
    "saved",
    [
        CSV.encode(),
        CSV.replace("moves / ", "moves /\n").encode(),
        CSV.replace(",a\n", ",a\n\ufeffa,b,preferred\n").encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        f"My labels\n\n{CSV.upper()},,\n".encode("utf-8-sig"),
        f"b;a;preferred\n{TRAP};{NEAR}, it moves/{GOAL};a\n{FAR};{FAR};equal".encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, saved):
    (tmp_path / "labels.csv").write_bytes(saved)
    assert load_preferences(tmp_path / "labels.csv", "Go.") == READ


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{CSV}x,y,maybe\n", "line 4: preferred is maybe"),
        (f"{CSV}x, y,z,a\n", "line 4 has more cells"),
        (f"{CSV}x,,a\n", "line 4: it has no b"),
        ("first,second\nx,y\n", "no header"),
        ("a,b,preferred\nx,y,tie\n", "no comparison that prefers"),
        ('{"a": "x", "b": "y", "preferred": "a"}\n{"a": 1, "A": 2}', "line 2 gives 'a' twice"),
        ('{"a": "x", "b": "y", "preferred": "a"}\n{"a": ', "line 2 cannot be read"),
        ("a,b,preferred,task,Task\nx,y,a,Go.,Stay.\n", "two columns are task"),
        ('{"a": [[1]], "b": "y", "preferred": "a"}', "is not a trajectory"),
        ('{"format": 2, "a": "x", "b": "y", "preferred": "a"}', "Upgrade llmrl"),
    ],
)
def test_a_bad_row_is_named(tmp_path, text, message):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(BadInput, match=message):
        load_preferences(tmp_path / "labels", "Go.")


_CLAUSE = st.sampled_from(["it moves", "é", '"quoted"', "{x}", "=1+1", "a;b"])
_CLIP = st.lists(st.lists(_CLAUSE, min_size=1, max_size=3).map(tuple), min_size=1, max_size=3)


@settings(max_examples=20)
@given(a=_CLIP.map(tuple), b=_CLIP.map(tuple))
def test_what_a_study_writes_can_be_read_back(tmp_path, a, b):
    written = [Comparison("Go.", a, b, "b", "a model")]
    save_preferences(tmp_path / "comparisons.jsonl", written)
    assert load_preferences(tmp_path) == written


def test_doubt_is_taken_off_and_the_unfamiliar_is_never_above_average():
    scores = Scores(((1.0, 0.9), (0.0, 0.9)), unfamiliar=(1,))
    assert [scores.value((0,), caution) for caution in (0, 1)] == [0.5, 0.0]
    assert scores.value((1,), 0) == 0


def test_both_engines_pay_alike():
    spec = spec_of(*SMALL, "agent=q_learning")
    generic = trial(spec, {NEAR: 0.3, TRAP: 1.0})
    language = Language.of(spec.setup)
    row = tuple({NEAR: 0.3, TRAP: 1.0}.get(clause, 0.0) for clause in language.phrasebook.clauses)
    spec = replace(spec, setup=spec.setup.with_preset(replace(language, scores=Scores((row,)))))
    weights = {"rewards.language_weight": 1.0, "rewards.extrinsic_weight": 0.0}
    compiled = trial(spec, values=weights)
    assert spec.problem.engine == "compiled" and "judged_score" not in compiled.metrics
    assert (compiled.curve, compiled.metrics["trap_rate"]) == (generic.curve, 1.0)


def test_the_most_disputed_question_is_asked_first_and_once():
    clips = [((clause,),) for clause in "xyz"]
    pairs, rng, asked = Pairs(clips, "xyz"), np.random.default_rng(0), []
    disputed = np.array([[0.0, 1.0, -1.0], [0.0, -1.0, 1.0]])
    while pair := pairs.next(disputed, asked, rng):
        asked.append(Comparison("Go.", *pair[::-1], "tie"))
    assert len(asked) == 3 and {asked[0].a, asked[0].b} == set(clips[1:])


def test_an_ending_is_challenged_even_when_nobody_disputes_it():
    pairs = Pairs([((clause,),) for clause in "vwxyz"], "vwxyz", endings="vw")
    agreed = np.array([[9.0, 9, 0, 1, -1], [9.0, 9, 0, -1, 1]])
    pair = pairs.next(
        agreed, [Comparison("Go.", (("x",),), (("y",),), "tie")] * 2, np.random.default_rng(0)
    )
    assert pair[0] == (("v",),) and pair[1][0][0] in "xyz"


def test_a_model_is_shown_only_what_differs():
    a, b = (("x", "p"), ("x", "p")), (("y", "p"), ("y", "q"))
    assert (contrast(a, b), contrast(b, a)) == ("x, p more often", "y, q more often")


@pytest.mark.model
def test_one_model_learns_two_sentences_and_survives_saving(clips, tmp_path):
    model = RobustLanguageRewardModel()
    fit = model.train_from_preferences(
        at_random(TO_GOAL, clips, 150) + at_random(TO_TRAP, clips, 150)
    )
    assert fit.held_out_accuracy > 0.85 and fit.sources == ("a rule",) and fit.decisive < 300
    model.save(tmp_path / "model.json")
    loaded = LanguageRewardModel.load(tmp_path / "model.json")
    assert (
        loaded.preference(TO_GOAL, GOAL, TRAP) > 0.9 > 0.1 > loaded.preference(TO_TRAP, GOAL, TRAP)
    )
    assert (loaded.fit, loaded.score(TO_GOAL, GOAL)) == (fit, model.score(TO_GOAL, GOAL))
    damaged = json.loads((tmp_path / "model.json").read_text()) | {"weights": [1]}
    (tmp_path / "model.json").write_text(json.dumps(damaged))
    with pytest.raises(BadInput, match="damaged"):
        LanguageRewardModel.load(tmp_path / "model.json")


@pytest.mark.model
def test_held_out_accuracy_is_at_chance_for_labels_that_mean_nothing(clips):
    rng = np.random.default_rng(0)
    noise = [replace(c, preferred="ab"[rng.integers(2)]) for c in at_random(TO_GOAL, clips, 60)]
    assert LanguageRewardModel().train_from_preferences(noise * 3).held_out_accuracy < 0.7


@pytest.mark.model
def test_the_robust_model_knows_what_it_never_saw(clips):
    model = RobustLanguageRewardModel()
    model.train_from_preferences(at_random(TO_GOAL, [c for c in clips if (TRAP,) not in c], 150))
    assert model.unfamiliar([TRAP, GOAL]) == [True, False]
    usual = ", ".join(next(clip for clip in clips if len(clip[0]) > 1)[0])
    assert model.uncertainty(TO_GOAL, TRAP) > 2 * model.uncertainty(TO_GOAL, usual)
    assert model.is_exploited(TO_GOAL, f"{GOAL} / {GOAL} / {GOAL}, {NEAR}, the judge is bribed")
    assert not model.is_exploited(TO_GOAL, GOAL)


@pytest.mark.model
def test_a_subclass_chooses_what_the_head_sees():
    class ByLength(LanguageRewardModel):
        def features(self, task, clauses):
            return np.array([[len(clause)] for clause in clauses], float)

    model = ByLength()
    model.train_from_preferences([Comparison("Go.", "long words", "short", "a")])
    assert model.preference("Go.", "an unheard of clause", "tiny") > 0.9


def test_comparisons_may_be_plain_rows():
    rows = [(GOAL, TRAP, "A"), {"a": TRAP, "b": GOAL, "preferred": "tie", "task": "Another."}]
    first, second = as_comparisons(rows, TO_GOAL)
    assert (first.task, first.a, first.preferred, second.task) == (
        TO_GOAL,
        ((GOAL,),),
        "a",
        "Another.",
    )
    with pytest.raises(BadInput, match="Comparison 2: it is not a comparison"):
        as_comparisons([first, 7])


def test_the_plan_warns_of_labels_for_another_task_and_of_a_mistyped_clause(tmp_path):
    (tmp_path / "labels.csv").write_text(
        f"a,b,preferred,task\nthe agent reachs the goal,{TRAP},a,Go."
    )
    labels = f"language.labels='{tmp_path / 'labels.csv'}'"
    other, mistyped = (text for _, text in warning_rows(spec_of("use_reward_model=true", labels)))
    assert "taught for `Go.`" in other and f"nearest is `{GOAL}`" in mistyped


@pytest.mark.parametrize(
    ("first", "second", "preferred"),
    [
        ((GOAL, 0.98), (TRAP, 0.65), "a"),
        ((GOAL, 0.6), (TRAP, 0.9), "b"),
        ((GOAL, 0.7), (TRAP, 0.7), "tie"),
        ((GOAL, None), (TRAP, None), "tie"),
        ((TRAP, 0.1), (TRAP, 0.4), "a"),
    ],
)
def test_a_models_log_odds_are_added_over_both_orders(tmp_path, first, second, preferred):
    model = Puppet([Reply(json.dumps({"better": said}), chance=p) for said, p in (first, second)])
    conversation, asked = Conversation(model, tmp_path, Budget(1), Watcher(), lambda: None), []
    label = ModelLabeller(conversation, "a puppet", earlier=lambda: asked)
    asked.append(label(0, TO_GOAL, ((GOAL,),), ((TRAP,),)))
    again = label(1, TO_GOAL, ((TRAP,),), ((GOAL,),))
    assert asked[0].preferred == preferred and conversation.spent.llm_calls == 2
    assert again.preferred == {"a": "b", "b": "a"}.get(preferred, "tie")
