"""A gate may read any metric, and one that was NaN fails a candidate only if it is read."""

from collections.abc import Sequence
from dataclasses import replace

from llmrl.core.candidates import Candidate
from llmrl.core.errors import Halt
from llmrl.core.seeds import Stage
from llmrl.core.trials import Failure
from llmrl.core.verdicts import Verdict
from llmrl.search.contest import Contest, Gate, Sample


def judge_with(gate: Gate, contest: Contest, metrics: Sequence[str]) -> Verdict:
    """If the gate misses one of `metrics`, it judges again, with those who lack it as failures.

    That trains nothing twice, as finished trials are reused.
    """
    lacking, needed = set[str](), list[str]()

    def checked(candidate: Candidate, sample: Sample) -> Sample:
        if isinstance(sample, Failure):
            return sample
        absent = {name for outcome in sample for name in metrics if name not in outcome.metrics}
        lacking.update(absent)
        for name in filter(absent.__contains__, needed):
            problem = f"The metric {name}, which the gate reads, is NaN or missing."
            if candidate == contest.baseline:
                raise Halt(f"The baseline cannot be judged. {problem}\nMend it, and start anew.")
            return Failure("not_finite", problem)
        return sample

    def measure(
        stage: Stage, candidates: Sequence[Candidate], seeds: int, eval_episodes: int | None = None
    ) -> list[Sample]:
        return [*map(checked, candidates, contest.measure(stage, candidates, seeds, eval_episodes))]

    while True:
        try:
            return gate.judge(replace(contest, measure=measure))
        except KeyError as error:
            if not (missed := [name for name in lacking - {*needed} if error.args == (name,)]):
                raise
            needed += missed
