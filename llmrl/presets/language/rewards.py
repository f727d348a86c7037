"""`rewards=language` trains on a reward model's scores, which a trial gets as a table.

The reward has three terms, which the terminal, `summary.json` and MLflow's `reward.*` show apart.
`extrinsic` is the environment's own reward, `language` is the model's score less `rewards.caution`
standard deviations, and `intrinsic` is novelty.

The score of a terminal step is divided by 1 - discount, as if the agent stayed in that state, or it
would rather hover beside a goal than reach it. CMA-ES does not discount, and pays that score for
each step that is left of the episode. The best ordinary step is paid 0, so that a table which
starts at 0 goes on exploring. That shift does not change the best policy.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from llmrl.core.arrays import Floats
from llmrl.core.errors import BadInput
from llmrl.core.learning import Transition
from llmrl.presets.language.phrasebook import Caption
from llmrl.presets.language.preset import Language

_LONGEST_ENDING = 1000.0  # steps, for a discount of 1


@dataclass(frozen=True)
class LanguageRewards:
    """conf/rewards/language.yaml says what each setting means."""

    extrinsic_weight: float
    language_weight: float
    caution: float
    discount: float | None
    task_language: Language | None = None

    def __post_init__(self) -> None:
        if self.discount is not None and not 0 <= self.discount <= 1:
            raise BadInput(f"rewards.discount={self.discount} is not from 0 to 1.\nUse null.")

    def make(self) -> "Paying":
        assert self.task_language is not None
        return Paying(self, self.task_language)


class Paying:
    """An ending is paid as if it lasted for ever, or a good step would be worth repeating."""

    def __init__(self, option: LanguageRewards, language: Language) -> None:
        self._option, self._scores, self._book = option, language.scores, language.phrasebook
        self.extrinsic_weight = option.extrinsic_weight
        self._lasting = 1 / max(1 - (option.discount or 0), 1 / _LONGEST_ENDING)
        self._names = [f"clause.{place}" for place in range(len(self._book.states) + 1)]
        self._known: dict[Caption, float] = {}
        self._latest: Caption = ()
        # A table that starts at 0 would settle for the first step that paid more than that.
        self._zero = self._best_step() if language.optimistic else 0.0

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        _, action, reached, earned, _, terminated = transition
        self._latest = caption = self._book.caption(action, reached, terminated)
        return {
            "extrinsic": self.extrinsic_weight * earned,
            "language": self._worth(caption),
        }

    def facts(self) -> Mapping[str, float]:
        """The latest caption. An ending's is padded with -1."""
        return dict.fromkeys(self._names, -1) | dict(zip(self._names, self._latest, strict=False))

    def repaid(self, transitions: Transition, facts: Mapping[str, Floats]) -> Mapping[str, Floats]:
        rows = np.array([facts[name] for name in self._names], np.int64).T.tolist()
        worth = [self._worth(tuple(place for place in row if place >= 0)) for row in rows]
        earned = self.extrinsic_weight * np.asarray(transitions.reward)
        return {"extrinsic": earned, "language": np.array(worth)}

    def for_a_step(self, caption: Caption) -> float:
        """The language term, with an ending paid for only one step."""
        return self._option.language_weight * (self._value(caption) - self._zero)

    def _value(self, caption: Caption) -> float:
        return self._scores.value(caption, self._option.caution) if self._scores else 0.0

    def _best_step(self) -> float:
        best = (max(span, key=lambda c: self._value((c,))) for span in self._book.spans[:-1])
        return self._value(tuple(best))

    def _worth(self, caption: Caption) -> float:
        if caption not in self._known:
            ends = caption[0] in self._book.spans[-1]
            self._known[caption] = self.for_a_step(caption) * (self._lasting if ends else 1)
        return self._known[caption]
