"""Keeps an evaluation from running code that the training left. Any Python 3.8 or later loads it.

This folder is first on the evaluation's PYTHONPATH. A pickle may name only the functions that
rebuild arrays and tensors, and the classes of which models are made.

Those are torch's layers, Stable-Baselines3's policies, Gymnasium's spaces and the project's own
classes, but for environments. A pickle can still call them and set their attributes. `PPO.load`
warns at an object that is refused, and goes on without it. Python files from `{trained}` cannot be
imported. None of this holds under `python -I`, `-E` or `-S`, or for a loader such as TorchScript's,
though the evaluation is still confined.
"""

import importlib
import os
import re
import sys

_TRAINED = os.environ.get("LLMRL_TRAINED", "")
_PROJECT = os.environ.get("LLMRL_PROJECT", "")
_DATA = re.compile(
    r"(builtins|__builtin__)\.(bool|bytearray|bytes|complex|dict|float|frozenset|int|list|object"
    r"|range|set|slice|str|tuple|long|unicode)|collections\.(OrderedDict|defaultdict|deque|Counter)"
    r"|_codecs\.encode|copy_?reg\._reconstructor|argparse\.Namespace|types\.SimpleNamespace"
    r"|random\.Random|pathlib(\._local)?\.(Pure)?PosixPath|datetime\.(date|datetime|timedelta)"
    r"|numpy\.(dtype|ndarray|u?int\d+|float\d+|bool_?)"
    r"|numpy\.random\.(_pickle\.__\w+_ctor|(bit_generator|mtrand|_\w+)\.(__pyx_unpickle_)?[A-Z]\w+)"
    r"|numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)"
    r"|torch\.(\w*Storage|Tensor|Size|device|u?int\d+|b?float\d+|bool)"
    r"|torch\._utils\._rebuild_(tensor|parameter)\w*|torch\.storage\._load_from_bytes"
    r"|torch\.nn\.(parameter\.Parameter|functional\.(relu|elu|gelu|silu|tanh|leaky_relu))"
    r"|jax\._src\.array\._reconstruct_array"
)
_CLASSES = re.compile(
    r"torch\.(nn\.modules|optim|distributions)\.|gym(nasium)?\.spaces\.|flax\.core\.frozen_dict"
    r"|(stable_baselines3|sb3_contrib|sbx)\.(\w+\.)*(policies|torch_layers|buffers|noise|utils"
    r"|distributions|type_aliases|running_mean_std|vec_normalize|rmsprop_tf_like|\w+_buffer)$"
)
_CODE = (".py", ".pyc", ".so")


def _is_own(module: str) -> bool:
    """Whether the project defines it. Its code is unedited here."""
    top = module.partition(".")[0]
    folders = [each for each in sys.path if os.path.realpath(each).startswith(_PROJECT)]
    places = (f"{folder}/{top}{end}" for folder in folders for end in ("", ".py"))
    return module == "__main__" or any(os.access(place, os.F_OK) for place in places)


def _may_name(module: str, name: str) -> bool:
    if "." not in name and _DATA.fullmatch(f"{module}.{name}"):
        return True
    if not (_CLASSES.match(module) or _is_own(module)):
        return False
    found: object = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    # A module's names include what it imported. An environment's class could be given new values.
    home = getattr(found, "__module__", "")
    is_model = isinstance(found, type) and not (hasattr(found, "step") and hasattr(found, "reset"))
    is_statistics = home.endswith("vec_normalize") and name == "VecNormalize"
    return (is_model or is_statistics) and bool(_CLASSES.match(home) or _is_own(home))


def _audit(event: str, arguments: "tuple[object, ...]") -> None:
    # Stable-Baselines3 warns at a RuntimeError, and loads a model without that object.
    if event == "pickle.find_class":
        module, name = map(str, arguments)
        if not _may_name(module, name):
            raise RuntimeError(f"llmrl does not let a saved model run {module}.{name}")
    elif event in ("open", "import"):
        path = str(arguments[event == "import"])
        if path.endswith(_CODE):
            real = os.path.realpath(path)
            if real.startswith(_TRAINED + os.sep) and os.access(real, 0):
                raise RuntimeError("llmrl does not let the evaluation run code from {trained}")


if _TRAINED:
    sys.addaudithook(_audit)
