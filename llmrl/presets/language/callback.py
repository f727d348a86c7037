"""What comes before the baseline of a task in words: its reward model, and the library's skills.

An environment has finitely many phrases, so the reward model scores them all once, before any
trial, and the journal keeps the scores. No worker loads an encoder.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from llmrl.core.budget import Spent
from llmrl.core.errors import Halt, OutOfBudget
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest
from llmrl.core.watcher import Watcher
from llmrl.llm.interface import Question
from llmrl.presets.language.agent import read_skills
from llmrl.presets.language.clips import MOST_CLIPS, Pairs, gather_clips
from llmrl.presets.language.comparisons import load_preferences, save_preferences
from llmrl.presets.language.encoder import encoder
from llmrl.presets.language.labelling import (
    Labeller,
    ModelLabeller,
    PersonLabeller,
    comparison_question,
)
from llmrl.presets.language.preset import (
    COMPARISONS_FILE,
    MODEL_FILE,
    Comparison,
    Language,
    Skill,
    Teaching,
)
from llmrl.presets.language.reward_model import LanguageRewardModel, model_class, untrained_model
from llmrl.presets.language.skill_library import SkillLibrary
from llmrl.presets.language.state import Compared, LanguageState, Taught
from llmrl.search.callback import Callback
from llmrl.search.exports import model_file
from llmrl.search.journal import Journal
from llmrl.search.study import Study
from llmrl.trainers.checkpoints import read_checkpoint
from llmrl.trainers.playback import world_of

_SKILLS_OFFERED = 8


def fingerprint(spec: Spec) -> str:
    """Names what a skill's policy depends on: the environment, and how its states are numbered."""
    return digest([spec.setup.env, spec.setup.agent.get("bins")])


class TeachingCallback(Callback):
    def on_start(self, study: Study) -> None:
        record, teaching = study.record, Language.of(study.record.spec.setup).teaching
        if LanguageState.of(record).taught:
            return
        label: Labeller = PersonLabeller(study.watcher, teaching.comparisons)
        if study.conversation and teaching.labels == "llm":
            label = ModelLabeller(
                study.conversation,
                str(record.spec.model),
                teaching.clauses_shown,
                teaching.encoder,
                lambda: LanguageState.of(record).comparisons,
            )
        Teacher(study.folder, study.journal, label, study.llm_spent, study.watcher).teach()

    def on_finish(self, study: Study) -> None:
        remember_skills(study.folder, study.record)

    def setup_question(self, spec: Spec) -> Question[Any] | None:
        asks = Language.of(spec.setup).setup_calls
        return comparison_question(-1, spec.task, "", "") if asks else None


@dataclass(frozen=True)
class Teacher:
    """Takes up from the comparisons that the journal already has."""

    folder: Path
    journal: Journal
    label: Labeller
    llm_spent: Callable[[], Spent]
    watcher: Watcher

    @property
    def _comparisons(self) -> tuple[Comparison, ...]:
        return LanguageState.of(self.journal.record).comparisons

    def teach(self) -> None:
        spec = self.journal.record.spec
        language = Language.of(spec.setup)
        teaching = language.teaching
        scores = fit = None
        if model := self._model(teaching, language):
            model.save(self.folder / MODEL_FILE)
            scores, fit = model.tabulate(spec.task, language.phrasebook), model.fit
        skills, steps = known_skills(spec), language.setup_steps
        self.journal.add(Taught(scores, fit, skills, steps, self.llm_spent()))

    def _model(self, teaching: Teaching, language: Language) -> LanguageRewardModel | None:
        record, kind = self.journal.record, model_class(teaching.model_type)
        if not (teaching.saved or teaching.labels):
            return None
        (seed,) = record.spec.seeds.draw("teach", 0, 1)
        model = kind.load(teaching.saved) if teaching.saved else untrained_model(teaching, seed)
        encoder(model.model_name).load(self.watcher)
        if teaching.labels is None:
            return model
        if teaching.asks:
            self._ask(model, teaching, language, seed)
        elif not self._comparisons:
            given = load_preferences(teaching.labels, record.spec.task)
            self.journal.add(Compared(tuple(given)))
        save_preferences(self.folder / COMPARISONS_FILE, self._comparisons)
        self.watcher.progress("training the reward model")
        fit = model.train_from_preferences(self._comparisons, clauses=language.phrasebook.clauses)
        if not fit.decisive:
            raise Halt(
                f"None of {count(len(self._comparisons), 'comparison')} had a winner, so "
                "there is no reward to learn.\nIf a cap stopped them, raise it. Otherwise start "
                "again with a stronger llm, or with language.labels=person."
            )
        return model

    def _ask(
        self, model: LanguageRewardModel, teaching: Teaching, language: Language, seed: int
    ) -> None:
        """The clips and each choice of a pair follow from the seed, so resuming repeats nothing."""
        record, book = self.journal.record, language.phrasebook
        task, world = record.spec.task, world_of(record.spec.setup)
        self.watcher.progress("collecting trajectories")
        sizes = teaching.gather_steps, teaching.clip_steps, MOST_CLIPS
        clips, shown = gather_clips(world, book, *sizes, seed), teaching.clauses_shown
        most_apart = shown if teaching.labels == "llm" else None
        pairs = Pairs(clips, book.clauses, book.ending.phrases, most_apart)
        while (number := len(self._comparisons)) < teaching.comparisons:
            self.watcher.progress("comparing trajectories", number, teaching.comparisons)
            model.train_from_preferences(self._comparisons, held_out=False, clauses=book.clauses)
            scores = model.clause_scores(task, book.clauses)
            pair = pairs.next(scores, self._comparisons, np.random.default_rng([seed, number]))
            if pair is None:
                return
            try:
                # The list of clips is in order of plainness, so each side comes first in turn.
                answer = self.label(number, task, *(pair[::-1] if number % 2 else pair))
            except OutOfBudget as error:
                return self.watcher.notice(f"{error} Nothing more is compared.")
            if answer is None:
                return
            self.journal.add(Compared((answer,)))


def known_skills(spec: Spec) -> tuple[Skill, ...]:
    """The library's skills that are nearest to the task in meaning."""
    language = Language.of(spec.setup)
    teaching = language.teaching
    if teaching.library is None:
        return ()
    library = SkillLibrary(teaching.library, teaching.encoder)
    usable = library.usable(language.phrasebook.situations, fingerprint(spec))
    return tuple(library.find(spec.task, _SKILLS_OFFERED, usable))


def learned_skills(folder: Path, record: Record) -> list[Skill]:
    """The winner's skills, as its saved agent trained them."""
    spec, file = record.spec, model_file(folder, record.incumbent)
    if not (record.incumbent.values.get("agent.skills") and file.exists()):
        return []
    language = Language.of(spec.setup)
    checkpoint, clauses = read_checkpoint(file), language.phrasebook.clauses
    assert checkpoint is not None
    skills = []
    for skill in read_skills(str(record.incumbent.values["agent.skills"]), language):
        part = f"skill.{clauses.index(skill.subgoal)}"
        uses, successes = checkpoint.agent[f"{part}.counts"].tolist()
        policy = dict(np.asarray(checkpoint.agent.get(f"{part}.policy", ())).tolist())
        skills.append(
            replace(skill, policy=policy, env=fingerprint(spec), uses=uses, successes=successes)
        )
    return skills


def remember_skills(folder: Path, record: Record) -> None:
    """Add them to the library, if there is one. A policy that seldom worked is not passed on."""
    teaching = Language.of(record.spec.setup).teaching
    if teaching.library and (skills := learned_skills(folder, record)):
        kept = [s if (s.success_rate or 0) >= 0.5 else replace(s, policy={}) for s in skills]
        SkillLibrary(teaching.library).add(*kept, study=record.spec.study_id)
