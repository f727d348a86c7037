"""What an agent did, in the environment's phrases, and what the reward model makes of it.

`judged_score` is the model's mean score for a step of evaluation, from about -1 to 1, less a
penalty where the model is unsure. An ending counts for the rest of its episode's time. The model is
fixed before the baseline trains, and no variant changes it. The line `it does` gives an ending's
share of episodes, and any other phrase's share of steps.
"""

import math
from collections import Counter
from collections.abc import Mapping

from llmrl.core.learning import Transition
from llmrl.presets.language.phrasebook import Caption, Phrasebook
from llmrl.presets.language.preset import JUDGE_CAUTION, JUDGED, MEANINGS, UNFAMILIAR, Language


class BehaviourObserver:
    """Call `begin` before each episode, and `see` after each step."""

    def __init__(self, language: Language, horizon: int) -> None:
        self._language, self._book, self._horizon = language, language.phrasebook, horizon
        self._steps: Counter[Caption] = Counter()
        # An ending stands for the rest of its episode's time, so that all episodes weigh alike.
        self._afterwards: Counter[Caption] = Counter()
        self._episodes = self._length = 0
        self._measured = [aspect for aspect in self._book.states if aspect.metric]
        self._totals = {aspect.metric: 0.0 for aspect in self._measured}

    def begin(self) -> None:
        self._episodes, self._length = self._episodes + 1, 0

    def see(self, step: Transition) -> None:
        caption = self._book.caption(step.action, step.next_observation, step.terminated)
        self._steps[caption] += 1
        self._length += 1
        for aspect in self._measured:
            self._totals[aspect.metric] += float(aspect.number(step.next_observation))
        if step.terminated:
            self._afterwards[caption] += max(self._horizon - self._length, 0)

    def shares(self) -> dict[str, float]:
        return clause_shares(self._book, self._steps, self._episodes)

    def metrics(self) -> dict[str, float]:
        means = {name: total / self._steps.total() for name, total in self._totals.items()}
        return means | self._judgement()

    def _judgement(self) -> dict[str, float]:
        if not self._language.judged:
            return {}
        scores, time = self._language.scores, self._steps + self._afterwards
        if scores is None:  # a trial that only times the baseline
            return dict.fromkeys(MEANINGS, 0.0)
        worth = math.fsum(steps * scores.value(c, JUDGE_CAUTION) for c, steps in time.items())
        doubted = sum(steps for caption, steps in time.items() if scores.doubts(caption))
        return {JUDGED: worth / time.total(), UNFAMILIAR: doubted / time.total()}


def clause_shares(
    book: Phrasebook, steps: Mapping[Caption, int], episodes: int
) -> dict[str, float]:
    """Of each ending, its share of episodes. Of any other clause, its share of steps."""
    endings, counts = book.spans[-1], Counter[int]()
    for caption, number in steps.items():
        counts.update(dict.fromkeys(caption, number))
    ongoing = sum(steps.values()) - sum(counts[place] for place in endings)
    shares = {}
    for place, clause in enumerate(book.clauses):
        whole = episodes if place in endings else ongoing
        shares[clause] = float(f"{counts[place] / max(whole, 1):.3g}")
    return shares
