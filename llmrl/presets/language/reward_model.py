"""A pretrained encoder reads the sentence and each phrase, and a trained head scores the pair.

A step's score is the sum over its phrases, and a trajectory's is the mean over its steps. The head
learns by Bradley-Terry, with a tie as half a win. A phrase that is far from the sentence in meaning
needs more evidence to matter, unless `language.min_relevance=1`. Held-out accuracy is over five
folds, without the ties, and is None with fewer than five other comparisons. A study asks the
hardest questions, so that figure is only a rough guide. A model serves only the sentences that it
was taught, and not their rewordings.

The robust model, which is the default, is an ensemble of 16 heads. They choose the pairs that they
dispute most, where a single head gets random pairs. A phrase far from all that was compared is
unfamiliar, and is never paid above the average. `unfamiliar_rate` is the share of time that an
agent spends there, and above 10% the result warns that the reward may be exploited.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from llmrl.core.arrays import Floats
from llmrl.core.codec import decode
from llmrl.core.errors import BadInput
from llmrl.core.type_names import import_path
from llmrl.presets.language.comparisons import Given, as_clip, as_comparisons
from llmrl.presets.language.encoder import DEFAULT_ENCODER, encoder
from llmrl.presets.language.phrasebook import Phrasebook
from llmrl.presets.language.preset import (
    JUDGE_CAUTION,
    MIN_RELEVANCE,
    MODEL_FILE,
    Clip,
    Comparison,
    Fit,
    Scores,
    Teaching,
)
from llmrl.runtime.loading import load
from llmrl.storage.files import check_format, read_json, write_json

MODEL_FORMAT = 1
MAX_ITEMS = 3000  # different pairs of a task and a clause

_HIDDEN = 2048
_FOLDS = 5
_USUAL_DISTANCE = 0.45  # between two clauses, assumed until there are some to measure
# Scores may change this many times faster from clause to clause than from task to task.
_SHARPNESS = 3.0
_FAMILIAR = 0.1  # of the usual distance
_WINS = {"a": 1.0, "b": 0.0, "tie": 0.5}

# The standard deviation of a score before any comparison, in log-odds.
PRIOR = 4.0


class LanguageRewardModel:
    """The head has one fixed, random hidden layer (Rahimi and Recht, 2007) and a trained output.

    A subclass may override `features` to change what the head sees, or `clause_scores`.
    """

    members: ClassVar[int] = 1

    def __init__(self, model_name: str = DEFAULT_ENCODER, seed: int = 0) -> None:
        self.model_name, self.seed = model_name, seed
        self.fit = Fit()
        self.min_relevance = MIN_RELEVANCE
        self.tasks: list[str] = []  # the sentences that it learned
        self._weights: Floats | None = None
        self._distance = _USUAL_DISTANCE
        self._vocabulary: list[str] = []
        self._usual: dict[str, float] = {}  # each compared clause's share of the compared steps

    def features(self, task: str, clauses: Sequence[str]) -> Floats:
        """A row for each clause: the hidden layer, and how alike the two texts are."""
        read = encoder(self.model_name).embed
        sentence, rows = read([task])[0], read(clauses)
        for_task, for_clause, phases = self._layer
        angles = sentence @ for_task + math.sqrt(_SHARPNESS) * rows @ for_clause
        hidden = math.sqrt(2 / _HIDDEN) * np.cos(angles / math.sqrt(self._distance) + phases)
        features = np.column_stack([hidden, 1 - (1 - rows @ sentence) / self._distance])
        scaled: Floats = features * self._relevance(task, clauses)[:, None]
        return scaled

    def clause_scores(self, task: str, clauses: Sequence[str]) -> Floats:
        """A row for each member of the ensemble, and a column for each clause."""
        features = self.features(task, clauses)
        weights = self._anchors(features.shape[1]) if self._weights is None else self._weights
        if weights.shape[1] != features.shape[1]:
            raise BadInput(
                "This reward model was trained with other features.\n"
                "Load it with the class that trained it."
            )
        return weights @ features.T

    def score(self, task: str, clip: Clip | str) -> float:
        """The log-odds that the clip is preferred to the average of those that were compared."""
        return float(self._clip_scores(task, clip).mean())

    def preference(self, task: str, a: Clip | str, b: Clip | str) -> float:
        """The probability that `a` does the task better than `b`."""
        return (1 + math.tanh((self.score(task, a) - self.score(task, b)) / 2)) / 2

    def train_from_preferences(
        self, preferences: Given, held_out: bool = True, clauses: Iterable[str] = ()
    ) -> Fit:
        """Learn afresh from these. Each is also predicted by a head that was trained without it.

        `clauses` are any others that it will be asked about.
        """
        used = [each for each in as_comparisons(preferences) if each.preferred != "skipped"]
        self.tasks = sorted({each.task for each in used})
        shares = [_difference(each) for each in used]
        items = sorted({item for row in shares for item in row})
        if len(items) > MAX_ITEMS:
            raise BadInput(
                f"The comparisons hold over {MAX_ITEMS:,} different pairs of a task and a phrase."
                "\nUse fewer tasks, or say the same thing in the same words."
            )
        compared = sorted({clause for _, clause in items})
        clips = [_shares(as_clip(clip)) for each in used for clip in (each.a, each.b)]
        self._usual = {c: sum(clip.get(c, 0) for clip in clips) / len(clips) for c in compared}
        self._vocabulary = sorted({*compared, *clauses})
        self._measure_distance()
        wins = np.array([_WINS[each.preferred] for each in used])
        self._weights, accuracy = None, None
        if items:
            features = np.vstack(
                [
                    self.features(task, [clause for own, clause in items if own == task])
                    for task in dict.fromkeys(task for task, _ in items)
                ]
            )
            table = np.array([[row.get(item, 0.0) for item in items] for row in shares])
            self._weights = fitted(features, table, wins, self._anchors(features.shape[1]))
            accuracy = self._held_out_accuracy(features, table, wins) if held_out else None
        sources = tuple(dict.fromkeys(each.source for each in used))
        self.fit = Fit(len(used), int((wins != 0.5).sum()), accuracy, sources)
        return self.fit

    def unfamiliar(self, clauses: Sequence[str]) -> list[bool]:
        """The plain model trusts itself everywhere."""
        return [False] * len(clauses)

    def tabulate(self, task: str, phrasebook: Phrasebook) -> Scores:
        """All that a trial needs of this model."""
        scores = self.clause_scores(task, phrasebook.clauses).copy()
        *ongoing, ending = (slice(span.start, span.stop) for span in phrasebook.spans)
        for span in ongoing:
            average = scores[:, span].mean(axis=1, keepdims=True)
            scores[:, span] -= average
            scores[:, ending] -= average
        mean = scores.mean(axis=0)
        extremes = [sum(pick(mean[span]) for span in ongoing) for pick in (np.min, np.max)]
        size = float(np.abs([*extremes, *mean[ending]]).max()) or 1.0
        doubted = np.flatnonzero(self.unfamiliar(phrasebook.clauses)).tolist()
        return Scores(tuple(map(tuple, (scores / size).round(4).tolist())), tuple(doubted))

    def save(self, path: Path | str) -> None:
        if self._weights is None:
            raise BadInput("This reward model has learned nothing.\nTrain it before saving it.")
        data = {
            "format": MODEL_FORMAT,
            "encoder": self.model_name,
            "seed": self.seed,
            "fit": asdict(self.fit),
            "tasks": self.tasks,
            "distance": self._distance,
            "min_relevance": self.min_relevance,
            "vocabulary": self._vocabulary,
            "usual": self._usual,
            "weights": self._weights.tolist(),
        }
        write_json(Path(path).expanduser(), data)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """From its file, or a study's folder. An ensemble is loaded as the robust model."""
        path = Path(path).expanduser()
        path = path / MODEL_FILE if path.is_dir() else path
        data = read_json(path, "The reward model")
        check_format(data, MODEL_FORMAT, path)
        try:
            weights, distance = np.array(data["weights"], np.float64), float(data["distance"])
            if weights.ndim != 2 or not np.isfinite(weights).all() or not 0 < distance <= 2:
                raise ValueError
            kind: Any = cls
            if cls in (LanguageRewardModel, RobustLanguageRewardModel):
                kind = RobustLanguageRewardModel if len(weights) > 1 else LanguageRewardModel
            model: Self = kind(str(data["encoder"]), int(data["seed"]))
            model.fit = decode(Fit, data["fit"])
            model.min_relevance = float(data.get("min_relevance", MIN_RELEVANCE))
            model.tasks = list(map(str, data.get("tasks", ())))
            model._vocabulary = list(map(str, data["vocabulary"]))
            model._usual = {str(clause): float(share) for clause, share in data["usual"].items()}
        except (KeyError, AttributeError, TypeError, ValueError):
            raise BadInput(
                f"{path} is not a reward model, or is damaged.\nGive a study's {MODEL_FILE}."
            ) from None
        model._weights, model._distance = weights, distance
        return model

    @cached_property
    def _layer(self) -> tuple[Floats, Floats, Floats]:
        # NumPy promises never to change this generator, so the seed can stand for the layer.
        rng = np.random.RandomState(self.seed % 2**32)
        width = encoder(self.model_name).embed(["."]).shape[1]
        for_task, for_clause = rng.standard_normal((2, width, _HIDDEN))
        return for_task, for_clause, rng.uniform(0, 2 * math.pi, _HIDDEN)

    def _anchors(self, width: int) -> Floats:
        """They come in opposite pairs, so that their mean says nothing."""
        rng = np.random.RandomState((self.seed + 1) % 2**32)
        drawn = PRIOR * rng.standard_normal((self.members // 2, width))
        return np.vstack([drawn, -drawn, np.zeros((self.members % 2, width))])

    def _relevance(self, task: str, clauses: Sequence[str]) -> Floats:
        """A clause that has little to do with the task needs more evidence to score far from 0.

        Without this, a labeller's whims about such clauses add up to more than the task.
        """
        read = encoder(self.model_name).embed
        sentence = read([task])[0]
        known = read(self._vocabulary) @ sentence if self._vocabulary else np.zeros(1)
        if not np.ptp(known):
            return np.ones(len(clauses))
        place = np.clip((read(clauses) @ sentence - known.min()) / np.ptp(known), 0, 1)
        relevance: Floats = self.min_relevance + (1 - self.min_relevance) * place**2
        return relevance

    def _measure_distance(self) -> None:
        """Encoders differ a hundredfold in how far apart they put texts."""
        if len(self._vocabulary) > 1:
            rows = encoder(self.model_name).embed(self._vocabulary)
            apart = (1 - rows @ rows.T)[np.triu_indices(len(rows), 1)]
            self._distance = max(round(float(np.quantile(apart, 0.75)), 6), 1e-6)

    def _clip_scores(self, task: str, clip: Clip | str) -> Floats:
        shares = Counter(_shares(as_clip(clip)))
        shares.subtract(self._usual)
        scores: Floats = self.clause_scores(task, list(shares)) @ np.array(list(shares.values()))
        return scores

    def _held_out_accuracy(self, features: Floats, table: Floats, wins: Floats) -> float | None:
        decisive = wins != 0.5
        if decisive.sum() < _FOLDS:
            return None
        # A question that was put twice, in either order, must not be on both sides of a split.
        leading = table[np.arange(len(table)), (table != 0).argmax(axis=1)]
        _, question = np.unique(table * np.sign(leading)[:, None], axis=0, return_inverse=True)
        order = np.random.RandomState(self.seed % 2**32).permutation(len(wins))
        folds, margins = order[question.ravel()] % _FOLDS, np.zeros(len(wins))
        for held in (folds == fold for fold in range(_FOLDS)):
            anchor = np.zeros((1, features.shape[1]))
            (weights,) = fitted(features, table[~held], wins[~held], anchor)
            margins[held] = table[held] @ features @ weights
        return float((np.sign(margins) == 2 * wins - 1)[decisive].mean())


class RobustLanguageRewardModel(LanguageRewardModel):
    """An ensemble. It takes its own doubt off a score, and knows what it has never seen."""

    members: ClassVar[int] = 16

    def score(self, task: str, clip: Clip | str) -> float:
        return super().score(task, clip) - JUDGE_CAUTION * self.uncertainty(task, clip)

    def preference(self, task: str, a: Clip | str, b: Clip | str) -> float:
        margins = self._clip_scores(task, a) - self._clip_scores(task, b)
        return float((1 + np.tanh(margins / 2)).mean() / 2)

    def uncertainty(self, task: str, clip: Clip | str) -> float:
        """The standard deviation of the members' scores."""
        return float(self._clip_scores(task, clip).std())

    def unfamiliar(self, clauses: Sequence[str]) -> list[bool]:
        """Whether each clause is far from all that was compared."""
        clauses = [clauses] if isinstance(clauses, str) else clauses
        if not self._usual:
            return [True] * len(clauses)
        read = encoder(self.model_name).embed
        nearest = 1 - (read(clauses) @ read(list(self._usual)).T).max(axis=1)
        return [bool(far) for far in nearest > _FAMILIAR * self._distance]

    def is_exploited(self, task: str, clip: Clip | str) -> bool:
        """Whether the clip scores above the average while it holds something unfamiliar."""
        doubted = any(self.unfamiliar(list(_shares(as_clip(clip)))))
        return doubted and bool(self._clip_scores(task, clip).mean() > 0)


def _shares(clip: Clip) -> dict[str, float]:
    """The share of its steps in which each clause holds."""
    counts = Counter(clause for step in clip for clause in step)
    return {clause: number / len(clip) for clause, number in counts.items()}


def _difference(comparison: Comparison) -> dict[tuple[str, str], float]:
    first, second = _shares(as_clip(comparison.a)), _shares(as_clip(comparison.b))
    apart = {c: first.get(c, 0.0) - second.get(c, 0.0) for c in first | second}
    return {(comparison.task, clause): share for clause, share in apart.items() if share}


def model_class(name: str) -> type[LanguageRewardModel]:
    found = load(import_path(name), "language.model_type")
    if not (isinstance(found, type) and issubclass(found, LanguageRewardModel)):
        raise BadInput(
            f"language.model_type={name} is not a reward model.\nSubclass LanguageRewardModel."
        )
    return found


def untrained_model(teaching: Teaching, seed: int) -> LanguageRewardModel:
    model = model_class(teaching.model_type)(teaching.encoder, seed)
    model.min_relevance = teaching.min_relevance
    return model


def fitted(features: Floats, shares: Floats, wins: Floats, anchors: Floats) -> Floats:
    """The likeliest weights near each anchor (Pearce et al., 2020).

    `features` has a row for each item. `shares` says, for each comparison, how much more of each
    item the first side holds. `wins` is 1 if that side won, 0 if it lost and 0.5 for a tie.
    Where the comparisons say nothing, the weights keep their anchors, and so disagree.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    if not len(wins):
        return anchors
    # Weights move only within the span of the items, which is far smaller than their own space.
    left, sizes, basis = np.linalg.svd(features, full_matrices=False)
    design = shares @ (left * sizes)

    def loss(shift: Floats, offset: Floats) -> tuple[float, Floats]:
        margins = offset + design @ shift
        surprise = (np.logaddexp(0, margins) - wins * margins).sum()
        slope = design.T @ (expit(margins) - wins) + shift / PRIOR**2
        return surprise + shift @ shift / (2 * PRIOR**2), slope

    shifts = [
        minimize(loss, np.zeros(len(sizes)), (offset,), "L-BFGS-B", jac=True, tol=1e-12).x
        for offset in anchors @ features.T @ shares.T
    ]
    weights: Floats = anchors + np.array(shifts) @ basis
    return weights
