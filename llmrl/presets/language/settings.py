"""Reading the settings of a task in words."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from llmrl.config.groups import Group, read_group
from llmrl.config.reader import Config, Reader
from llmrl.config.schema import Amount, PositiveCount
from llmrl.core.errors import BadInput
from llmrl.core.spec import Spec
from llmrl.core.text import shorten
from llmrl.envs.interface import World
from llmrl.presets.language.comparisons import load_preferences
from llmrl.presets.language.curriculum import easier
from llmrl.presets.language.encoder import encoder
from llmrl.presets.language.learners import with_learner
from llmrl.presets.language.phrasebook import Phrasebook
from llmrl.presets.language.preset import JUDGED, UNFAMILIAR, Language, Teaching, Version
from llmrl.presets.language.reward_model import model_class
from llmrl.presets.language.skill_library import SkillLibrary
from llmrl.presets.language.trainer import check_experience
from llmrl.presets.language.vocabulary import known_phrasebook, named_phrasebook
from llmrl.runtime.components import has_field
from llmrl.runtime.loading import pinned
from llmrl.search.exports import model_file
from llmrl.search.folder import SPEC_FILE, lone_study, read_spec, read_study
from llmrl.trainers.metrics import refuse_easier_training
from llmrl.trainers.plan import Parts, closed
from llmrl.trainers.problem import world_of_section

_MODELS = "llmrl.rewards.language.model"  # a permanent name
_CURIOSITY = ("intrinsic_reward_scale", "exploration_fraction")
_FOR_ASKING = ("comparisons", "clip_steps", "gather_steps", "clauses_shown")


@dataclass(frozen=True)
class LanguageSettings:
    labels: str
    comparisons: Annotated[int, Field(ge=1, le=5000)]
    clip_steps: Annotated[int, Field(ge=1, le=50)]
    gather_steps: Annotated[int, Field(ge=100, le=10**7)]
    clauses_shown: PositiveCount | None
    encoder: str
    robust: bool
    min_relevance: Annotated[float, Field(gt=0, le=1)]
    optimistic: bool
    only_liked_subgoals: bool
    model_type: str | None
    reward_model: Path | None
    library: Path | None
    observations: list[str | None]
    actions: list[str]
    ending: str
    versions: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Keys:
    language: LanguageSettings | None = None
    use_reward_model: bool | None = None
    use_skill_decomposition: bool | None = None
    use_curriculum: bool | None = None
    use_exploration_guide: bool | None = None
    intrinsic_reward_scale: Amount | None = None
    exploration_fraction: Annotated[float, Field(ge=0, le=1)] | None = None


class LanguageReader(Reader):
    schema = Keys

    def adjust(self, settings: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        """The settings with the switches applied to the baseline.

        The guide offers each piece itself. With any other proposer, what needs no question is on
        from the start.
        """
        rewards, agent = dict(settings["rewards"]), dict(settings["agent"])
        guided = has_field(settings["proposer"], "use_reward_model")
        if "language_weight" in rewards:
            off = settings.get("use_reward_model") is False
            if off and "rewards.language_weight" in given and rewards["language_weight"]:
                raise BadInput(
                    "use_reward_model=false leaves no language reward to weigh.\nKeep one."
                )
            if off or (guided and "rewards.language_weight" not in given):
                rewards["language_weight"] = 0.0
        if settings.get("use_exploration_guide") and not guided:
            agent |= {
                n: settings[n] for n in _CURIOSITY if n in agent and f"agent.{n}" not in given
            }
        if agent.get("experience") and Path(str(agent["experience"])).expanduser().is_dir():
            folder = lone_study(Path(str(agent["experience"])).expanduser())
            agent["experience"] = str(model_file(folder, read_study(folder).incumbent))
        if "learner" in agent and has_field(agent, "task_language"):
            agent = with_learner({**settings, "agent": agent}, given)
        objective = settings["objective"]
        if objective["metric"] == JUDGED:
            objective = {**objective, "goal": objective["goal"] or "maximize"}
        if saved := (settings.get("language") or {}).get("reward_model"):
            own = {**settings["language"], "reward_model": str(lone_study(Path(saved)))}
            settings = {**settings, "language": own}
        return {**settings, "rewards": rewards, "agent": agent, "objective": objective}

    def read(self, config: Config) -> Language | None:
        """Nothing, unless the agent, the rewards or a metric reads words."""
        settings, given, env = config.settings, config.given, config.env
        if settings.get("use_reward_model") is not None:
            config.refuse_a_script()
        own, metrics = settings.get("language"), {settings["objective"]["metric"]}
        metrics |= {name for name, entry in settings["guardrails"].items() if entry}
        judged = bool(metrics & {JUDGED, UNFAMILIAR})
        readers = [
            name for name in ("rewards", "agent") if has_field(settings[name], "task_language")
        ]
        if not (own and (readers or judged)):
            if key := next((key for key in sorted(given) if key.startswith("language.")), None):
                raise BadInput(f"{key} would do nothing here.\nAdd experiment=language_guided.")
            return None
        if (settings.get("segments") or {}).get("enabled"):
            raise BadInput("A task in words cannot train in segments.\nLeave one of them out.")
        world = world_of_section(env.whole)
        versions = _versions(own, settings["env"], env, world, given)
        book = _phrasebook(own, world, _earlier_phrasebook(settings, env))
        rewarded = "rewards" in readers and settings.get("use_reward_model") is not False
        teaching = _teaching(own, settings["task"], judged or rewarded, given)
        switches = {name: own[name] for name in ("optimistic", "only_liked_subgoals")}
        return Language(book, teaching, versions, judged, **switches)

    def default_task(self, spec: Spec) -> str | None:
        """A saved reward model is of use only for a sentence that it learned."""
        teaching = Language.of(spec.setup).teaching
        if not teaching.saved:
            return None
        learned: list[str] = model_class(teaching.model_type).load(teaching.saved).tasks
        if not learned or spec.task in learned:
            return spec.task
        if len(learned) > 1:
            raise BadInput(
                f"language.reward_model was taught for `{shorten('`, `'.join(learned))}`.\n"
                "Choose one with task=..."
            )
        return learned[0]

    def check(self, spec: Spec, tuned: Collection[str]) -> None:
        check_experience(Parts.of(spec.setup, spec.baseline))
        staged = Language.of(spec.setup).versions and spec.proposer.get("use_curriculum", True)
        if staged and "agent.curriculum" in tuned:
            guided = "use_curriculum" in spec.proposer
            fix = "Set use_curriculum=false" if guided else "Leave agent.curriculum out of tune"
            refuse_easier_training(spec, "agent.curriculum", fix)


def _earlier_phrasebook(settings: Mapping[str, Any], env: Group) -> Phrasebook | None:
    """That of a study in this environment whose agent or reward model is used again.

    Either knows only the clauses that it was trained with.
    """
    for path in filter(
        None, (settings["agent"].get("experience"), settings["language"]["reward_model"])
    ):
        file = Path(path).expanduser()
        for folder in (file, *file.parents[:2]):
            if (folder / SPEC_FILE).is_file():
                setup = read_spec(folder).setup
                if setup.env == env.section and (language := Language.find(setup)):
                    return language.phrasebook
    return None


def _phrasebook(own: Mapping[str, Any], world: World, earlier: Phrasebook | None) -> Phrasebook:
    if own["observations"]:
        return named_phrasebook(world, own["observations"], own["actions"], own["ending"])
    if own["actions"]:
        raise BadInput(
            "language.actions needs names for the observations too.\nAdd language.observations."
        )
    if book := earlier or known_phrasebook(world):
        return book
    raise BadInput(
        "There are no words for this environment's observations.\n"
        'Name each number in order, as in "language.observations=[height, speed]".'
    )


def _versions(
    own: Mapping[str, Any], data: Mapping[str, Any], env: Group, real: World, given: Collection[str]
) -> dict[str, Version]:
    versions = {}
    for name, entry in own["versions"].items():
        if entry is None:
            continue
        fits = isinstance(entry, dict) and entry.keys() == {"meaning", "env"}
        if not (fits and isinstance(entry["env"], dict) and name.isidentifier()):
            raise BadInput(
                f"language.versions.{name} is not a version.\n"
                "Write NAME: {meaning: a sentence, env: {KEY: VALUE}}, with one word as its name."
            )
        try:
            whole = read_group("env", {**data, **entry["env"], "type": data["type"]}).whole
            versions[name] = Version(
                str(entry["meaning"]), {key: whole[key] for key in entry["env"]}
            )
            world = easier(env.whole, versions[name])
            typed = any(key.startswith(f"language.versions.{name}") for key in given)
            if world.horizon > real.horizon and "env.step_limit" in given and not typed:
                del versions[name]  # short episodes, which the user has made shorter still
                continue
            _check_version(world, real)
        except BadInput as error:
            raise BadInput(
                f"language.versions.{name}: {error}\nTo drop it: language.versions.{name}=null."
            ) from None
    return versions


def _check_version(world: World, real: World) -> None:
    if "goal" not in world.signals:
        raise BadInput("success cannot be measured, as there is no goal signal.")
    with closed(world.make()) as easy, closed(real.make()) as hard:
        same = easy.observation_space == hard.observation_space
        if not same or easy.action_space != hard.action_space:
            raise BadInput("it has other observations or actions.")
    if world.horizon > real.horizon:
        raise BadInput("its episodes are longer than the real ones.")


def _teaching(own: Mapping[str, Any], task: str, needed: bool, given: Collection[str]) -> Teaching:
    usual = f"{_MODELS}:{'Robust' if own['robust'] else ''}LanguageRewardModel"
    kind, saved, labels = pinned(own["model_type"] or usual), own["reward_model"], own["labels"]
    name = own["encoder"]
    model_class(kind)
    if saved:
        _refuse_idle(
            ("labels", "robust", "min_relevance", *_FOR_ASKING),
            "a saved reward model is used",
            given,
        )
        name, labels = model_class(kind).load(saved).model_name, None
    elif labels not in ("llm", "person"):
        _refuse_idle(_FOR_ASKING, "the comparisons come from a file", given)
        labels = str(Path(labels).expanduser().absolute())
        if not Path(labels).exists():
            raise BadInput(f"language.labels: there is no {labels}.\nGive llm, person or a file.")
        load_preferences(labels, task)
    if own["library"]:
        _ = SkillLibrary(own["library"]).skills
    if not needed:
        saved = labels = None
    if needed or own["library"]:
        encoder(name).describe()
    sizes = {key: own[key] for key in (*_FOR_ASKING, "min_relevance")}
    return Teaching(name, kind, labels, **sizes, saved=saved, library=own["library"])


def _refuse_idle(keys: Collection[str], because: str, given: Collection[str]) -> None:
    for key in keys:
        if f"language.{key}" in given:
            raise BadInput(f"language.{key} would do nothing: {because}.\nLeave it out.")
