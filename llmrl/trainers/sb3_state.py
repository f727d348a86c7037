"""All that a Stable-Baselines3 model has learned, as arrays. Nothing in them is unpickled."""

import io
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from llmrl.core.text import shorten
from llmrl.trainers.sb3_normalization import read_statistics, restore_statistics, statistics

_COUNTERS = ("num_timesteps", "_n_updates", "_n_calls", "exploration_rate")
_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_MISFITS = (KeyError, RuntimeError, TypeError, EOFError, pickle.UnpicklingError)


@dataclass(frozen=True)
class DeepState:
    """The part of `Saveable` that saves: networks, optimisers, counters, statistics and buffer."""

    model: Any

    @property
    def capacity(self) -> int:
        return int(self._buffer.buffer_size) if self._buffer else 0

    def snapshot(self) -> dict[str, Any]:
        import torch

        file = io.BytesIO()
        torch.save({"parameters": self.model.get_parameters(), "loose": self._loose()}, file)
        arrays = {"networks": np.frombuffer(file.getvalue(), np.uint8)}
        counters = [name for name in _COUNTERS if hasattr(self.model, name)]
        arrays |= {name: np.array(getattr(self.model, name)) for name in counters}
        arrays |= statistics(self.model)
        slots = self._latest(self._buffer.size() if self._buffer else 0)
        return arrays | {name: column[slots] for name, column in self._columns()}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        import torch

        restore_statistics(self.model, arrays)
        try:
            file = io.BytesIO(arrays["networks"].tobytes())
            saved = torch.load(file, map_location=self.model.device, weights_only=True)
            self.model.set_parameters(saved["parameters"])
            for name, tensor in self._loose().items():
                tensor.data.copy_(saved["loose"][name])
            for name, column in self._columns():
                rows = arrays[name][-self.capacity :]
                column[: len(rows)] = rows
                self._buffer.full, self._buffer.pos = divmod(len(rows), self.capacity)
        except _MISFITS as error:
            raise _misfit(error) from None
        for name in arrays.keys() & _COUNTERS:
            setattr(self.model, name, arrays[name].item())

    def take_weights(self, file: Path) -> None:
        """Begin from the networks in an ordinary model file. Raises `ValueError`."""
        from stable_baselines3.common.save_util import load_from_zip_file

        try:
            _, parameters, _ = load_from_zip_file(file, load_data=False, device=self.model.device)
            self.model.policy.load_state_dict(parameters["policy"])
            restore_statistics(self.model, read_statistics(file))
        except _MISFITS as error:
            raise _misfit(error) from None

    def repay(self, rewards: Any) -> None:
        self._buffer.rewards[self._latest(len(rewards)), 0] = rewards

    @property
    def _buffer(self) -> Any:
        return getattr(self.model, "replay_buffer", None)

    def _latest(self, rows: int) -> Any:
        """The slots of the latest rows, oldest first."""
        return (np.arange(-rows, 0) + self._buffer.pos) % self.capacity if self._buffer else []

    def _columns(self) -> Iterator[tuple[str, Any]]:
        for name in _COLUMNS if self._buffer else ():
            column = getattr(self._buffer, name)
            parts = column if isinstance(column, dict) else {"": column}
            yield from ((f"buffer.{name}.{key}", part) for key, part in parts.items())

    def _loose(self) -> dict[str, Any]:
        """Tensors outside the networks, such as SAC's entropy weight."""
        return {name: getattr(self.model, name) for name in self.model._get_torch_save_params()[1]}


def _misfit(error: Exception) -> ValueError:
    if "size mismatch" in str(error):
        return ValueError(
            "its networks have another shape, which the observations, the actions, "
            "agent.first_layer and agent.second_layer decide"
        )
    return ValueError(shorten(str(error)))
