"""An agent to give instructions to from Python. Each training is an ordinary study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from llmrl.config.api import run_study
from llmrl.config.composing import compose, hydra_app
from llmrl.config.options import CONFIG_DIR, options_by
from llmrl.config.overrides import keys_for_one_study, prepare
from llmrl.config.resolving import resolve
from llmrl.core.errors import BadInput
from llmrl.core.overrides import quote, split
from llmrl.core.spec import Spec
from llmrl.core.watcher import Watcher
from llmrl.driver.building import check_models, make_llm
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Question
from llmrl.presets.language.agent import read_skills
from llmrl.presets.language.callback import known_skills
from llmrl.presets.language.comparisons import Given, as_comparisons
from llmrl.presets.language.guidance import Brief, ask_skills
from llmrl.presets.language.preset import MODEL_FILE, Fit, Language, Skill
from llmrl.presets.language.reward_model import model_class, untrained_model
from llmrl.search.exports import saved_agent
from llmrl.search.folder import read_study
from llmrl.trainers.playback import evaluate_candidate, playback_seed


@dataclass(frozen=True)
class LLMGuidedConfig:
    """`env_name` is an `env` option or a Gymnasium id. None leaves a setting as the preset has it.

    `overrides` are as on the command line, and win. Studies are kept under `folder`.
    """

    env_name: str = "gridworld"
    llm_model: str | None = None
    use_reward_model: bool | None = None
    use_exploration_guide: bool | None = None
    use_skill_decomposition: bool | None = None
    use_curriculum: bool | None = None
    intrinsic_reward_scale: float | None = None
    exploration_fraction: float | None = None
    seed: int | None = None
    overrides: Sequence[str] = ()
    folder: Path | str | None = None

    def as_overrides(self) -> list[str]:
        if isinstance(self.overrides, str):
            raise BadInput("Overrides are a list.\nWrite overrides=['test_seeds=5'].")
        name, own = self.env_name, ("env_name", "llm_model", "overrides", "folder")
        shipped = {path.stem: path.stem for path in (CONFIG_DIR / "env").glob("*.yaml")}
        option = (options_by("env", "id") | shipped).get(name)
        words = ["experiment=language_guided"]
        words += [f"env={option}"] if option else ["env=gym", f"env.id={_text(name)}"]
        words += [f"llm.model={_text(self.llm_model)}"] if self.llm_model else []
        settings = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in own}
        return words + [f"{key}={value}" for key, value in settings.items() if value is not None]


class IntegratedLLMAgent:
    """`study` is the folder of its latest training, which the next one goes on from."""

    def __init__(self, config: LLMGuidedConfig | None = None) -> None:
        self.config = config or LLMGuidedConfig()
        default = f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        self.folder = Path(self.config.folder or default).expanduser().absolute()
        self.study: Path | None = None
        self._reward_model: Path | None = None

    def train(self, task: str, num_episodes: int | None = None) -> dict[str, Any]:
        """Run a study in which each trial trains for `num_episodes`, and return its summary."""
        folder = self._fresh("study")
        words = [] if num_episodes is None else [f"training.episodes={num_episodes}"]
        if self.study and "agent.skills" in read_study(self.study).spec.baseline.values:
            words.append(f"agent.experience={_text(self.study)}")
        if self._reward_model:
            words.append(f"language.reward_model={_text(self._reward_model)}")
        summary = run_study(self._overrides(task, *words, f"hydra.run.dir={_text(folder)}"))
        self.study = folder
        return summary

    def evaluate(self, task: str, num_episodes: int = 10) -> dict[str, Any]:
        """The trained agent's metrics and `behaviour` on new episodes.

        It acts as it was last trained to. `task` is the sentence that it is judged by.
        """
        if self.study is None:
            raise BadInput("The agent has not been trained.\nCall train first.")
        if num_episodes < 1:
            raise BadInput(f"num_episodes={num_episodes} plays nothing.\nUse 1 or more.")
        record = read_study(self.study)
        spec, best, language = record.spec, record.incumbent, Language.find(record.spec.setup)
        if language and (self.study / MODEL_FILE).exists():
            model = model_class(language.teaching.model_type).load(self.study)
            scores = model.tabulate(task, language.phrasebook)
            language = replace(language, scores=scores, judged=True)
        saved = saved_agent(self.study, record, best)
        found = evaluate_candidate(
            spec.setup,
            best,
            playback_seed(spec),
            num_episodes,
            saved,
            [language] if language else [],
        )
        return {**found.metrics, "behaviour": dict(found.behaviour)}

    def train_from_preferences(self, preferences: Given, task: str | None = None) -> Fit:
        """Train the reward model that later studies use, in place of asking for comparisons."""
        spec = self._spec("A task.", "llm=manual", "use_reward_model=true", keep_llm=False)
        model = untrained_model(Language.of(spec.setup).teaching, spec.seed)
        fit = model.train_from_preferences(as_comparisons(preferences, task))
        path = self._fresh("preferences") / MODEL_FILE
        model.save(path)
        self._reward_model = path
        return fit

    def decompose(self, task: str) -> list[Skill]:
        """The skills into which the model splits a task, in order. Nothing is trained."""
        with keys_for_one_study():
            spec = self._spec(task, "agent=guided", "proposer=guide")
            check_models([spec])
            language, folder = Language.of(spec.setup), self._fresh("skills")
            assert spec.llm
            language = replace(language, skills=known_skills(spec))
            if self.study and (self.study / MODEL_FILE).exists():
                model = model_class(language.teaching.model_type).load(self.study)
                if spec.task in model.tasks:
                    scores = model.tabulate(spec.task, language.phrasebook)
                    language = replace(language, scores=scores)
            ask = ask_skills(Brief(spec.task, language, spec.notes))
            llm = make_llm(spec.llm, folder)
            conversation = Conversation(llm, folder, spec.budget, Watcher(), lambda: None)
            question = Question(1, lambda _: ask.messages, 0, ask.read, ask.schema, spec.seed)
            return list(read_skills(conversation.ask(question), language))

    def _spec(self, task: str, *forced: str, keep_llm: bool = True) -> Spec:
        words = self._overrides(task)
        words = [w for w in words if keep_llm or split(w)[0].partition(".")[0] != "llm"]
        with hydra_app() as hydra:
            return resolve(*compose(hydra.config_loader, prepare(_merged(words, forced))))

    def _overrides(self, task: str, *words: str) -> list[str]:
        chosen = _merged(self.config.as_overrides(), self.config.overrides)
        return _merged(chosen, [f"task={_text(task)}", *words])

    def _fresh(self, kind: str) -> Path:
        number = 1
        while (self.folder / f"{kind}_{number}").exists():
            number += 1
        return self.folder / f"{kind}_{number}"


def _text(value: object) -> str:
    """As an override's value, in which `${` is only text."""
    return quote(re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + r"\${", str(value)))


def _merged(words: Sequence[str], winning: Sequence[str]) -> list[str]:
    taken = {split(word)[0] for word in winning}
    return [word for word in words if split(word)[0] not in taken] + list(winning)
