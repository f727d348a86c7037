"""ARLBench's recorded trainings as tasks: 256 configurations x 10 seeds x 10 evaluations each."""

import pickle
import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

LOG_SCALE = {
    "learning_rate",
    "buffer_batch_size",
    "minibatch_size",
    "buffer_epsilon",
    "reward_scale",
}
# Where every tool starts: the usual values, moved into the range that the task's table covers.
DEFAULTS = {
    "buffer_alpha": 0.9,
    "buffer_batch_size": 16,
    "buffer_beta": 0.9,
    "buffer_epsilon": 0.001,
    "buffer_prio_sampling": 0,
    "buffer_size": 1_000_000,
    "clip_eps": 0.2,
    "ent_coef": 0.0,
    "gae_lambda": 0.95,
    "initial_epsilon": 1.0,
    "learning_rate": 0.0003,
    "learning_starts": 128,
    "max_grad_norm": 0.5,
    "minibatch_size": 64,
    "normalize_advantage": 1,
    "reward_scale": 1.0,
    "target_epsilon": 0.05,
    "target_update_interval": 1000,
    "tau": 1.0,
    "use_target_network": 1,
    "vf_clip_eps": 0.2,
    "vf_coef": 0.5,
}
# What a model is told of each.
MEANINGS = {
    "buffer_alpha": "The exponent of priorities in prioritised replay.",
    "buffer_batch_size": "The transitions in each gradient step.",
    "buffer_beta": "The exponent of importance weights in prioritised replay.",
    "buffer_epsilon": "Added to each priority in prioritised replay.",
    "buffer_prio_sampling": "1 samples by priority, and 0 uniformly.",
    "buffer_size": "The transitions that the replay buffer holds.",
    "clip_eps": "The clip range of the probability ratio.",
    "ent_coef": "The weight of the entropy bonus.",
    "gae_lambda": "Lambda of generalised advantage estimation.",
    "initial_epsilon": "The chance of a random action at the start.",
    "learning_rate": "The step size of Adam.",
    "learning_starts": "The steps before the first update.",
    "max_grad_norm": "The norm to which gradients are clipped.",
    "minibatch_size": "The transitions in each gradient step.",
    "normalize_advantage": "1 standardises advantages.",
    "reward_scale": "Multiplies rewards in the update. The score is not scaled.",
    "target_epsilon": "The chance of a random action once it has decayed.",
    "target_update_interval": "The steps between updates of the target network.",
    "tau": "The weight of the online network in each update of the target network.",
    "use_target_network": "1 uses a target network.",
    "vf_clip_eps": "The clip range of the value function.",
    "vf_coef": "The weight of the value loss.",
}
SAC_DEFAULTS = {**DEFAULTS, "buffer_batch_size": 256}


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool
    default: float

    @property
    def is_switch(self) -> bool:
        return self.whole and (self.low, self.high) == (0, 1)

    def unit(self, value: np.ndarray | float) -> np.ndarray:
        scale = np.log if self.log else np.float64
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def value(self, unit: float) -> float:
        low, high = self.low, self.high
        value = low * (high / low) ** unit if self.log else low + unit * (high - low)
        value = min(max(float(value), low), high)
        return round(value) if self.whole else value


@dataclass(frozen=True)
class Task:
    """Settings train as the nearest recorded configuration did, on one of its ten seeds.

    `returns` is indexed by configuration, seed and evaluation, and is NaN once a run has diverged.
    It is on the scale of the report: 0 is the average configuration's final return, 1 the best's.
    """

    name: str
    ranges: Mapping[str, Range]
    units: np.ndarray
    weights: np.ndarray
    returns: np.ndarray
    finals: np.ndarray
    origin: float
    scale: float
    steps: int

    @property
    def defaults(self) -> dict[str, float]:
        return {name: each.default for name, each in self.ranges.items()}

    def row(self, values: Mapping[str, float]) -> int:
        point = [each.unit(values[name]) for name, each in self.ranges.items()]
        return int(((self.units - point) ** 2 @ self.weights).argmin())

    def settings(self, row: int) -> dict[str, float]:
        places = zip(self.ranges.items(), self.units[row], strict=True)
        return {name: each.value(unit) for (name, each), unit in places}

    def curve(self, values: Mapping[str, float], seed: int) -> np.ndarray:
        row = self.row(values)
        return self.returns[row, random.Random(f"{row} {seed}").randrange(self.returns.shape[1])]

    def as_recorded(self, curve: np.ndarray) -> tuple[float, ...]:
        """In the environment's own units."""
        return tuple(np.round(curve * self.scale + self.origin, 9).tolist())

    def true_score(self, values: Mapping[str, float]) -> float:
        """For scoring a tool, which never sees it."""
        return float(self.finals[self.row(values)].mean())

    def noise(self, values: Mapping[str, float]) -> float:
        return float(self.finals[self.row(values)].std())


def load_tasks(folder: Path, cache: Path) -> list[Task]:
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    if not paths:
        raise SystemExit(
            f"{folder} has no CSV file. Give ARLBench's results_combined/sobol folder."
        )
    cache.mkdir(parents=True, exist_ok=True)
    tasks = []
    for path in paths:
        kept = cache / f"{path.name}.pickle"
        if not kept.exists():
            kept.write_bytes(pickle.dumps(_read(path)))
        tasks.append(pickle.loads(kept.read_bytes()))
    return tasks


def _read(path: Path) -> Task:
    import pandas as pd
    from sklearn.ensemble import ExtraTreesRegressor

    name = path.name.partition(".")[0]
    table = pd.read_csv(path).sort_values(["run_id", "seed", "budget"])
    shape = (table.run_id.nunique(), table.seed.nunique(), table.budget.nunique())
    returns = table.performance.to_numpy().reshape(shape)
    # A run that diverged counts as the worst that ended.
    finals = np.nan_to_num(returns[..., -1], nan=np.nanmin(returns[..., -1]))
    truth = finals.mean(axis=1)
    origin, scale = float(truth.mean()), float(truth.max() - truth.mean())
    returns, finals = (returns - origin) / scale, (finals - origin) / scale

    configurations = table.drop_duplicates("run_id").filter(like="hp_config.").astype(float)
    defaults, ranges, columns = SAC_DEFAULTS if name.endswith("sac") else DEFAULTS, {}, []
    for column, values in configurations.items():
        knob, whole = column.removeprefix("hp_config."), bool((values.dropna() % 1 == 0).all())
        low, high = (int(x) if whole else float(f"{x:.3g}") for x in (values.min(), values.max()))
        default = min(max(defaults[knob], low), high)
        ranges[knob] = Range(low, high, knob in LOG_SCALE, whole, default)
        # A knob is blank where a switch turns it off.
        columns.append(ranges[knob].unit(values.fillna(default).to_numpy()))
    units = np.column_stack(columns)
    # 256 points are sparse in a dozen dimensions, so nearness counts the knobs that matter most.
    forest = ExtraTreesRegressor(300, min_samples_leaf=3, random_state=0).fit(units, truth)
    weights, steps = forest.feature_importances_, int(table.budget.max())
    return Task(name, ranges, units, weights, returns, finals, origin, scale, steps)
