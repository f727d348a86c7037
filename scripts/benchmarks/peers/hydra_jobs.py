"""A tiny trial for each job of Hydra's multirun, logged as one MLflow run.

python hydra_jobs.py -m hydra/launcher=joblib +uri=sqlite:///mlflow.db '+seed=range(1000)'
"""

import random

import hydra
from omegaconf import DictConfig


@hydra.main(version_base="1.3")
def main(config: DictConfig) -> None:
    import mlflow

    mlflow.set_tracking_uri(config.uri)
    with mlflow.start_run():
        mlflow.log_param("seed", config.seed)
        mlflow.log_metric("score", random.Random(config.seed).random())


if __name__ == "__main__":
    main()
