"""The least that a Hydra app can be."""

import hydra
from omegaconf import DictConfig


@hydra.main(version_base="1.3")
def main(_: DictConfig) -> None:
    pass


if __name__ == "__main__":
    main()
