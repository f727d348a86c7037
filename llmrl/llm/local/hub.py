"""Finding a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import io
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput, Halt
from llmrl.core.text import shorten
from llmrl.core.watcher import Watcher
from llmrl.keys.redaction import redact
from llmrl.storage.files import read_json

_CONFIG = "config.json"
_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_SMALL_FILES = (
    _CONFIG, "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.jinja", "merges.txt", *_VOCABULARIES,
)  # fmt: skip
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_HOW_TO_NAME = (
    "Give llm.model a chat model's name on huggingface.co, such as "
    "HuggingFaceTB/SmolLM2-1.7B-Instruct, or a folder that holds one."
)


def describe(model: str) -> str:
    """Where the model will come from. It downloads nothing."""
    if _find(model):
        return "its files are already on this machine"
    return f"it must first be downloaded ({_size(_listing(model))})"


def fetch(model: str, watcher: Watcher) -> Path:
    """The model's folder, downloaded if need be. A whole copy causes no network request."""
    if folder := _find(model):
        return folder
    files = _listing(model)
    watcher.notice(f"Downloading {model} ({_size(files)}) to {_hub().constants.HF_HUB_CACHE}.")
    done, shown, total = 0, 0, sum(files.values())

    class Progress(_silent_bar()):  # type: ignore[misc]
        def update(self, n: float = 1) -> None:
            nonlocal shown
            self.n += n or 0
            shown = max(shown, min(done + self.n, total))  # one file may have two bars
            watcher.progress("downloading the model, in MB", int(shown / 1e6), int(total / 1e6))

    # Not snapshot_download: Ctrl-C would wait for its threads to finish their files.
    for name in files:  # weights come last, so a copy with all its weights is whole
        folder = _download(model, name, Progress).parent
        done += files[name]
    assert folder is not None
    return folder


def positions(model: str) -> int | None:
    """The longest sequence that the model was made for. It downloads no weights."""
    folder = _find(model)
    config = _config(folder or _download(model, _CONFIG, _silent_bar()).parent)
    inner = config.get("text_config")
    config = inner if isinstance(inner, dict) else config
    found = config.get("max_position_embeddings", config.get("n_positions"))
    return found if isinstance(found, int) and found > 0 else None


def _hub() -> Any:
    import huggingface_hub
    import huggingface_hub.constants
    import huggingface_hub.errors

    return huggingface_hub


def _silent_bar() -> Any:
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Silent(tqdm):  # type: ignore[misc,type-arg]
        def __init__(self, *_: Any, initial: int = 0, total: int | None = None, **__: Any) -> None:
            super().__init__(initial=initial, total=total, file=io.StringIO(), disable=True)

    return Silent


def _find(model: str) -> Path | None:
    """The folder of a whole copy, or None for a name that the hub may know."""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111
    if model and os.path.isdir(folder):  # noqa: PTH112
        if missing := _missing(folder):
            raise BadInput(f"llm.model={shorten(model)} has no {missing}.\n{_HOW_TO_NAME}")
        return folder.resolve()
    if len(model) > 200 or not _HUB_NAME.fullmatch(model) or "--" in model or ".." in model:
        raise BadInput(
            f"llm.model={shorten(model)} is neither a folder nor a model's name.\n{_HOW_TO_NAME}"
        )
    with _explained(model, BadInput):
        config = _hub().try_to_load_from_cache(model, _CONFIG)
    if isinstance(config, str) and not _missing(Path(config).parent):
        return Path(config).parent
    return None


def _config(folder: Path) -> dict[str, Any]:
    config = read_json(folder / _CONFIG, "llm.model")
    if not isinstance(config, dict) or "model_type" not in config:
        raise BadInput(f"{folder / _CONFIG} names no model_type.\n{_HOW_TO_NAME}")
    return config


def _missing(folder: Path) -> str | None:
    """The first thing that keeps a folder from being a whole model."""
    if not (folder / _CONFIG).is_file():
        return _CONFIG
    _config(folder)
    if not any((folder / name).is_file() for name in _VOCABULARIES):
        return _VOCABULARIES[0]
    for name in _WEIGHTS:
        if (folder / name).is_file():
            return None
        if (index := folder / f"{name}.index.json").is_file():
            try:
                shards = set(json.loads(index.read_bytes())["weight_map"].values())
                return min((name for name in shards if not (folder / name).is_file()), default=None)
            except (ValueError, LookupError, TypeError, AttributeError):
                return f"readable {index.name}"
    return "model.safetensors"


def _listing(model: str) -> dict[str, int]:
    """The sizes of the files needed. Repositories also hold copies in other formats."""
    with _explained(model, BadInput):
        info = _hub().model_info(model, files_metadata=True, timeout=30)
    sizes = {file.rfilename: file.size for file in info.siblings or ()}
    small = [name for name in _SMALL_FILES if name in sizes]
    if _CONFIG in small and any(name in small for name in _VOCABULARIES):
        for whole in _WEIGHTS:
            stem, _, suffix = whole.partition(".")
            shards = [name for name in sizes if fnmatchcase(name, f"{stem}-*-of-*.{suffix}")]
            for names in ([whole], [f"{whole}.index.json", *shards]):
                if names[0] in sizes:
                    return {name: sizes[name] or _ask_size(model, name) for name in small + names}
    raise BadInput(
        f"llm.model={model} lacks a config, a tokenizer or weights that transformers reads.\n"
        f"{_HOW_TO_NAME} For a GGUF model, use llm=ollama."
    )


def _ask_size(model: str, name: str) -> int:
    """A mirror of the hub may list files without their sizes."""
    with _explained(model, BadInput):
        return int(_hub().get_hf_file_metadata(_hub().hf_hub_url(model, name)).size or 0)


def _download(model: str, name: str, bar: Any) -> Path:
    with _explained(model, Halt):
        return Path(_hub().hf_hub_download(model, name, tqdm_class=bar))


@contextmanager
def _explained(model: str, unreachable: type[Exception]) -> Iterator[None]:
    """Turn the hub's failures into messages, and keep its own log off the terminal."""
    errors = _hub().errors
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except errors.GatedRepoError:
        raise BadInput(
            f"llm.model={model} is gated.\nAccept its terms on huggingface.co, and set HF_TOKEN."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise BadInput(
            f"llm.model={model} is neither a folder nor a model on huggingface.co.\n"
            f"{_HOW_TO_NAME} A private model needs HF_TOKEN."
        ) from None
    except Exception as error:  # the hub's transports share no base class
        raise unreachable(
            f"llm.model={model} is not on this machine, and could not be fetched "
            f"({shorten(redact(str(error)))}).\n"
            "Check the name, the connection and the free disk space, or give llm.model a folder."
        ) from None
    finally:
        logger.setLevel(level)


def _size(files: dict[str, int]) -> str:
    total = sum(files.values())
    return f"{total / 1e9:.1f} GB" if total >= 1e9 else f"{total / 1e6:.0f} MB"
