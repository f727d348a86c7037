"""What a rewrite gains by taking over from its parent, in experiment=grid_segments.

    python scripts/benchmarks/take_over.py [--seed N] [--seeds N] [--file AGENT.py] [overrides]

No model is asked: the rewrite is a fixed file. It replaces the shipped Q-learning after `--after`
segments, either with what that had learned or from nothing. The control is no rewrite. All three
have the same seeds and steps, and are scored at the end of each later segment.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from llmrl.config.api import checked_spec
from llmrl.core.candidates import Candidate
from llmrl.core.seeds import Seeds
from llmrl.core.trials import Trial
from llmrl.driver.building import space_of
from llmrl.presets.online_shaping.preset import AGENT_SOURCE, Span
from llmrl.search.statistics import Difference
from llmrl.trainers.trial import run_trial

DYNA_Q = Path(__file__).parents[2] / "examples/take_over/dyna_q.py"


def interval(new: list[float], old: list[float]) -> str:
    found = Difference.of(new, old).interval()
    return f"{found.mean:+.3f} ({found.low:.3f} to {found.high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the master seed")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--after", type=int, default=2, help="segments before the rewrite")
    parser.add_argument("--file", type=Path, default=DYNA_Q, help="the rewrite")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    spec = checked_spec(["experiment=grid_segments", "proposer=none", *options.overrides], None)
    total, after = spec.test_length(spec.budget), options.after
    changes = {AGENT_SOURCE: options.file.read_text()}
    old = spec.baseline
    new = space_of(spec).patch(old, changes, explanation="", author="script").candidate

    def train(seed: int, schedule: list[Candidate], done: int, origin: Path | None) -> float:
        span = Span(tuple(schedule), done, total, origin, left if done else parent)
        return run_trial(spec.setup, Trial(schedule[-1], seed, span=span)).metrics["score"]

    scores: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        parent, left = Path(folder, "parent.npz"), Path(folder, "left.npz")
        arms = {"kept": (old, parent), "over": (new, parent), "anew": (new, None)}
        for seed in Seeds(options.seed).draw("test", 0, options.seeds):
            train(seed, [old] * after, 0, None)
            for arm, (candidate, origin) in arms.items():
                for done in range(after, total):
                    score = train(seed, [candidate], done, origin if done == after else left)
                    scores[done + 1][arm].append(score)

    print(f"Mean scores on {options.seeds} paired seeds, and gains with 95% intervals.")
    print("| Segment | No rewrite | Takes over | From nothing | Over no rewrite | Over nothing |")
    for number, found in scores.items():
        means = [f"{sum(values) / len(values):.3f}" for values in found.values()]
        gains = [interval(found["over"], found[control]) for control in ("kept", "anew")]
        print(f"| {' | '.join([str(number), *means, *gains])} |")


if __name__ == "__main__":
    main()
