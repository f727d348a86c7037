"""Telling a TensorBoard tag that was no longer logged from one that was not yet due again."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from llmrl.trainers.script.series import Scalar, is_evaluation

_FEW = 10


def why_stopped(tag: str, episodes: bool, scalars: Sequence[Scalar]) -> str:
    """Why the tag's last value is not the run's, if the other tags went on without it.

    They are compared by the order of their logging, as tags may count different kinds of step.
    """
    gaps: dict[str, Counter[int]] = defaultdict(Counter)  # by how many of the tag's came before
    logged: dict[str, list[int]] = defaultdict(list)
    own, until_last = logged[tag], 0
    for place, scalar in enumerate(scalars, 1):
        logged[scalar.tag].append(scalar.step)
        if scalar.tag == tag:
            until_last = place
        else:
            gaps[scalar.tag][len(own)] += 1
    for other, counts in gaps.items():
        if not (after := counts.pop(len(own), 0)):
            continue
        steps = logged[other]
        if len(counts) > 1:  # episodes can grow very long as an agent learns
            long = after > max(2 * max(counts.values()), len(steps) * (0.5 if episodes else 0.1))
            stopped = long or (not (episodes or is_evaluation(other)) and _was_due(own, steps))
        else:  # a closing evaluation or a few totals may follow the score, but no training
            stopped = after > max(2 * until_last, _FEW) and steps[-1] > own[-1]
            stopped &= not is_evaluation(other)
        if stopped:
            return f"it stops at step {own[-1]:,}, while {other} goes on to step {steps[-1]:,}"
    return ""


def _was_due(own: list[int], steps: list[int]) -> bool:
    """Whether a tag that came every so many of these `steps` skipped its next turn."""
    strides = {later - earlier for earlier, later in pairwise(own)}
    if len(own) < 3 or len(strides) > 1 or min(strides) <= 0:
        return False
    return {*own, own[-1] + min(strides)} <= set(steps)
