"""One run of a model as the agent, with its controls on the same seed and for the same steps."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from gymnasium.spaces import Discrete

from llmrl.core.seeds import Seeds
from llmrl.core.spec import Spec
from llmrl.llm.conversation import Conversation
from llmrl.llm.tape import run_folder
from llmrl.presets.llm_agent.agent import LlmAgent
from llmrl.presets.llm_agent.preset import (
    MODEL,
    Play,
    Playthrough,
    Run,
    run_length,
    write_playthrough,
)
from llmrl.presets.llm_agent.scoring import Life, Make, grid_width, live, metrics_of
from llmrl.runtime.components import build
from llmrl.trainers.plan import Parts
from llmrl.trainers.problem import spaces_of


class RunInPlay:
    """A run's tape is all that it needs to go on: taped steps are played again at no cost."""

    def __init__(self, folder: Path, spec: Spec, number: int, conversation: Conversation) -> None:
        self._folder, self._spec, self._number = run_folder(folder, number), spec, number
        self._conversation = conversation
        self._parts = Parts.of(spec.setup, spec.baseline)
        self._seed = Seeds(spec.seed, spec.lineage).draw("test", 0, number)[-1]
        self._life = Life()

    def steps(self) -> Generator[None, None, None]:
        """The model's steps, one at a time. Raises what its conversation does."""
        make = make_player(self._spec, self._conversation)
        return live(self._parts, make, self._seed, run_length(self._spec), self._life)

    def close(self) -> Run:
        """Let the controls play as far as the model got, and save every step."""
        spec, world, taken = self._spec, self._parts.scoring, self._life.steps
        lives = {MODEL: self._life}
        for name, section in Play.of(spec.setup).controls.items():
            lives[name] = Life()
            for _ in live(self._parts, build(section).make, self._seed, len(taken), lives[name]):
                pass
        states, choices = spaces_of(spec.setup.env)
        actions = list(range(int(choices.start), int(choices.start + choices.n)))
        width = grid_width(world, int(states.n)) if isinstance(states, Discrete) else None
        players = {name: life.steps for name, life in lives.items()}
        write_playthrough(self._folder, Playthrough(actions, width, players))
        sources = [step.source for step in taken]
        return Run(
            number=self._number,
            seed=self._seed,
            steps=len(taken),
            whole=len(taken) == run_length(spec),
            metrics={name: metrics_of(life, world) for name, life in lives.items()},
            repaired=sources.count("repaired"),
            fallbacks=sources.count("fallback"),
            spent=replace(self._conversation.spent, trials=1, env_steps=len(taken) * len(lives)),
        )


def make_player(spec: Spec, conversation: Conversation | None = None) -> Make:
    """The description is offered here, and `agent.describe` decides whether it is shown."""
    parts = Parts.of(spec.setup, spec.baseline)
    explained = zip(("A state is", "An action is"), parts.scoring.explain_spaces(), strict=True)
    lines = [spec.task, *(f"{lead}: {words}." for lead, words in explained if words), *spec.notes]
    agent = cast(LlmAgent, parts.agent)
    return partial(agent.make, conversation=conversation, description="\n".join(lines))
