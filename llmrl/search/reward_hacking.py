"""Whether a variant's training reward favours behaviour that the objective does not."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Outcome
from llmrl.search.statistics import Difference

_PREFIX = "rewards."


def reward_rose(
    variant: Candidate, incumbent: Candidate, new: Sequence[Outcome], old: Sequence[Outcome]
) -> bool:
    """Whether the variant's behaviour earns more training reward, by over two standard errors.

    Two rewards share no scale, so the rise must hold with both paid at the variant's weights.
    Where the change is not one of weights, the variant is compared with its own early training.
    """
    if not _exceeds([o.training_reward for o in new], [o.training_reward for o in old]):
        return False
    names = variant.values.keys() | incumbent.values.keys()
    changed = {name for name in names if variant.values.get(name) != incumbent.values.get(name)}
    of_rewards = {name for name in changed if name.startswith(_PREFIX)}
    if not of_rewards:
        return True
    if not all(each.terms and each.curve for each in (*new, *old)):
        return False
    ratios = _weight_ratios(of_rewards, variant, incumbent)
    if len(ratios) == len(of_rewards) and all(ratios.keys() <= o.terms.keys() for o in old):
        return _exceeds([_return(o, -1, {}) for o in new], [_return(o, -1, ratios) for o in old])
    # A change to the agent may be what slowed it, so then the score must not have risen at all.
    slow = max(_progress(old), 0) / 2 if changed == of_rewards else 0
    rose = _exceeds([_return(o, -1, {}) for o in new], [_return(o, 0, {}) for o in new])
    return rose and _progress(new) <= slow


def _weight_ratios(
    knobs: Iterable[str], variant: Candidate, incumbent: Candidate
) -> dict[str, float]:
    """New over old, by the name of the term that each knob would be the weight of."""
    ratios = {}
    for name in knobs:
        after, before = variant.values.get(name), incumbent.values.get(name)
        if isinstance(after, float) and isinstance(before, float) and before:
            ratios[name.removeprefix(_PREFIX)] = after / before
    return ratios


def _return(outcome: Outcome, quarter: int, ratios: dict[str, float]) -> float:
    return sum(means[quarter] * ratios.get(name, 1) for name, means in outcome.terms.items())


def _progress(outcomes: Sequence[Outcome]) -> float:
    """The score in the last quarter of training, less that in the first."""
    quarter = max(len(outcomes[0].curve) // 4, 1)
    return fmean(fmean(o.curve[-quarter:]) - fmean(o.curve[:quarter]) for o in outcomes)


def _exceeds(higher: list[float], lower: list[float]) -> bool:
    rise = Difference.of(higher, lower)
    return rise.mean > 2 * rise.error
