"""Optuna and SMAC on a recorded task. Each starts from the defaults, and spends all on searching.

Every training has a seed of its own. One that diverges scores as the task's worst, which tells a
sampler more than a failed trial would.
"""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from arlbench_tasks import Range, Task

OPTUNA = ("random", "tpe", "tpe+median", "tpe+hyperband", "gp")
Result = dict[str, Any]


def optuna_study(tool: str, task: Task, budgets: Sequence[int], seed: int) -> Iterator[Result]:
    """Optuna does not plan for its budget, so one study gives the result at each of `budgets`."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    points, (sampler, _, pruner) = task.returns.shape[2], tool.partition("+")
    samplers, pruners = optuna.samplers, optuna.pruners
    study = optuna.create_study(
        study_name=f"{task.name} {seed}",  # Hyperband assigns its brackets by this name
        direction="maximize",
        sampler={
            "random": samplers.RandomSampler,
            "tpe": samplers.TPESampler,
            "gp": samplers.GPSampler,
        }[sampler](seed=seed),
        pruner={
            "": pruners.NopPruner(),
            "median": pruners.MedianPruner(),
            "hyperband": pruners.HyperbandPruner(min_resource=1, max_resource=points),
        }[pruner],
    )

    def suggest(trial: optuna.Trial, name: str, each: Range) -> float:
        if each.is_switch:
            return trial.suggest_categorical(name, (0, 1))
        # The GP takes seconds a trial to search whole numbers, and the table does not need them.
        if each.whole and sampler != "gp":
            return trial.suggest_int(name, each.low, each.high, log=each.log)
        return trial.suggest_float(name, each.low, each.high, log=each.log)

    study.enqueue_trial(task.defaults)
    rng, paid = np.random.default_rng(seed), 0
    for budget in sorted(budgets):
        while paid + points <= budget * points:
            trial = study.ask()
            values = {name: suggest(trial, name, each) for name, each in task.ranges.items()}
            curve = _curve(task, values, int(rng.integers(2**31)))
            for step, score in enumerate(curve, 1):
                paid += 1
                if step == points:
                    study.tell(trial, score)
                elif pruner:
                    trial.report(score, step)
                    if trial.should_prune():
                        study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                        break
        yield _result(task, budget, study.best_params, study.best_value, study.trials[0].value)


def smac_study(task: Task, budget: int, seed: int) -> Result:
    """The facade for hyperparameters, told that the target is noisy, so that it races on seeds."""
    from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer
    from smac import HyperparameterOptimizationFacade, Scenario

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    space = ConfigurationSpace(seed=seed)
    for name, each in task.ranges.items():
        number = Integer if each.whole else Float
        space.add(
            Categorical(name, (0, 1), default=each.default)
            if each.is_switch
            else number(name, (each.low, each.high), default=each.default, log=each.log)
        )

    def train(config: Mapping[str, float], seed: int = 0) -> float:
        return -_curve(task, config, seed)[-1]

    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space,
            output_directory=Path(folder),
            deterministic=False,
            n_trials=budget,
            use_default_config=True,
            seed=seed,
        )
        smac = HyperparameterOptimizationFacade(scenario, train, logging_level=False)
        best, history = smac.optimize(), smac.runhistory
    default = space.get_default_configuration()
    # SMAC may not reach the defaults within its budget. Its user then trains them once, for free.
    tried = default in history.get_configs()
    baseline = -(history.average_cost(default) if tried else train(default, seed))
    return _result(task, budget, best, -history.average_cost(best), baseline)


def _curve(task: Task, values: Mapping[str, float], seed: int) -> list[float]:
    return np.nan_to_num(task.curve(values, seed), nan=task.finals.min()).tolist()


def _result(
    task: Task, budget: int, best: Mapping[str, float], score: float, baseline: float
) -> Result:
    true = task.true_score(best)
    return {
        "budget": budget,
        "score": true,
        "gain": true - task.true_score(task.defaults),
        "claimed": float(score - baseline),
    }
