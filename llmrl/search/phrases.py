"""The parts that verdicts' sentences are made of. Models read them as well as people."""

from collections.abc import Sequence
from statistics import fmean

from llmrl.core.text import count, shorten
from llmrl.core.trials import Failure, Outcome
from llmrl.core.verdicts import Interval, Objective
from llmrl.search.statistics import per_seed


def number(value: float, sign: str = "") -> str:
    """Two decimals, or two figures where those would show nothing."""
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    return f"{value + 0.0:{sign}.2f}" if value == 0 or abs(value) >= 0.02 else f"{value:{sign}.2g}"


def label(aim: Objective) -> str:
    return aim.metric.replace("_", " ")


def change(aim: Objective, gain: float) -> str:
    """`score +1.00`, in the metric's own direction."""
    return f"{label(aim)} {number(aim.sign * gain, '+')}"


def confirmed_change(aim: Objective, gain: Interval, seeds: int) -> str:
    """`score +1.00 (0.81 to 1.19, 32 fresh seeds)`"""
    low, high = sorted((aim.sign * gain.low, aim.sign * gain.high))
    return (
        f"{change(aim, gain.mean)} ({number(low)} to {number(high)}, {count(seeds, 'fresh seed')})"
    )


def movement(aim: Objective, new: Sequence[Outcome], old: Sequence[Outcome]) -> str:
    """`trap rate rose from 0.42 to 0.84`"""
    before, after = fmean(per_seed(old, aim.metric)), fmean(per_seed(new, aim.metric))
    verb = "rose" if after > before else "fell"
    return f"{label(aim)} {verb} from {number(before)} to {number(after)}"


def failed(failure: Failure, where: str) -> str:
    """`failed on a screen seed (timeout): ...`, with the message's last line."""
    last_line = failure.message.strip().rpartition("\n")[2]
    return f"failed {where} ({failure.kind}): {shorten(last_line, 160)}"
