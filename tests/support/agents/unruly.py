"""An agent option whose knob makes its trials go wrong, and which can note each trial it runs."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from llmrl.core.errors import TrialError


@dataclass(frozen=True)
class Unruly:
    mischief: str
    learning_rate: float
    diary: str | None

    def check_spaces(self, observation_space, action_space):
        pass

    def make(self, observation_space, action_space, seed):
        self._misbehave(seed)
        return _Learner(self, observation_space.n, action_space.n, seed)

    def _misbehave(self, seed):
        match self.mischief:
            case "raise":
                raise ZeroDivisionError("on purpose")
            case "rare" if seed % 10 == 0:
                raise TrialError("exception", "on one seed in ten")
            case "exit":
                sys.exit(0)
            case "hard_exit":
                os._exit(3)
            case "segfault":
                ctypes.string_at(0)
            case "memory":
                hoard = b"x" * 600 * 2**20
                time.sleep(60 + hoard[0])
            case "hang":
                time.sleep(600)
            case "daemon":  # a simulator that leaves the session, and whose starter exits
                start = ["sh", "-c", 'sleep 600 & echo $! > "$0"', f"{self.diary}.pid"]
                subprocess.run(start, start_new_session=True, check=True)
            case "full_disk" if not Path(f"{self.diary}.mended").exists():
                raise OSError(errno.ENOSPC, "No space left on device")
            case "killed_once" if not Path(f"{self.diary}.killed").exists():
                Path(f"{self.diary}.killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)


class _Learner:
    def __init__(self, option, states, actions, seed):
        self.option, self.seed = option, seed
        self.values, self.rng = np.zeros((states, actions)), np.random.default_rng(seed)
        self.training = True

    def act(self, observation):
        if self.option.mischief == "nan":
            return float("nan")
        if self.training and self.rng.random() < 0.2:
            return int(self.rng.integers(self.values.shape[1]))
        return int(self.values[observation].argmax())

    def observe(self, observation, action, reward, next_observation, terminated, truncated):
        target = reward + (0 if terminated else 0.9 * self.values[next_observation].max())
        self.values[observation, action] += self.option.learning_rate * (
            target - self.values[observation, action]
        )

    def policy(self):
        if self.option.diary:
            with Path(self.option.diary).open("a") as diary:
                diary.write(f"{self.option.learning_rate} {self.seed}\n")
        self.training = False
        return self

    def reset(self):
        pass
