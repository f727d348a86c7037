"""Code as text: checking what it defines without running it.

Each entry of a `KNOBS` literal becomes a setting that the samplers tune. It has a `value`, `low`,
`high` and `meaning`, and may add `"kind": "integer"` and a `"scale"`. A file may declare 20. A
tuned value outlives a rewrite that leaves its entry alone. If the file has `# llmrl: begin` and `#
llmrl: end` lines, the model can declare new entries only if `KNOBS` lies between them.
"""

import ast
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from llmrl.core.code import declared_knobs, fixed_lines, parse
from llmrl.core.errors import BadValue


@dataclass(frozen=True, eq=False)
class Interface:
    """`functions` maps `function` or `Class.method` to its parameters, which are positional."""

    knob: str
    starter: str
    functions: Mapping[str, str]


AGENT = Interface(
    knob="agent.source",
    starter="agent.py.txt",
    functions={
        "Agent.__init__": "self, observation_space, action_space, seed",
        "Agent.act": "self, observation",
        "Agent.observe": "self, observation, action, reward, next_observation, terminated, "
        "truncated",
        "Agent.learned": "self",
        "best_action": "learned, observation",
    },
)
SAVEABLE_AGENT = replace(
    AGENT,
    functions={
        "Agent.state_dict": "self",
        "Agent.load_state_dict": "self, state",
    },
)
REWARD = Interface(
    knob="rewards.source",
    starter="reward.py.txt",
    functions={"reward": "observation, action, next_observation, env_reward, signals, terminated"},
)


@lru_cache(maxsize=64)
def check_source(source: str, interface: Interface) -> None:
    """Raise `BadValue` for bad syntax, knobs, regions or imports, or for a missing function."""
    name = interface.knob
    tree = parse(source, name)
    declared_knobs(source, name)
    fixed_lines(source, name)
    _check_imports(tree, name)
    for path, parameters in interface.functions.items():
        _check_function(tree, name, path, parameters)


def _check_imports(tree: ast.Module, name: str) -> None:
    """Only the top level is checked: a file may import anything in a `__main__` block."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = ["." * node.level + (node.module or "")]
        else:
            continue
        for module in modules:
            if module.partition(".")[0] not in {"numpy", *sys.stdlib_module_names}:
                raise BadValue(
                    f"{name}, line {node.lineno}: {module} cannot be imported. "
                    "Use only the standard library and numpy."
                )


def _check_function(tree: ast.Module, name: str, path: str, parameters: str) -> None:
    owner, _, function = path.rpartition(".")
    body, where = tree.body, "at the top level, outside any class"
    may_inherit = False
    if owner:
        found = _definition(tree.body, owner)
        if not isinstance(found, ast.ClassDef):
            raise BadValue(f"{name} must define `class {owner}` at the top level.")
        body, where = found.body, f"in class {owner}"
        may_inherit = bool(found.bases or found.decorator_list)
    found = _definition(body, function)
    if isinstance(found, ast.Assign) or (found is None and may_inherit):
        return  # only running it can tell
    wanted = f"`def {function}({parameters})`"
    if not isinstance(found, ast.FunctionDef):
        raise BadValue(f"{name} must define {wanted} {where}.")
    if not found.decorator_list and not _takes(found.args, parameters.count(",") + 1):
        raise BadValue(
            f"{name}, line {found.lineno}: {function} has the wrong parameters. Write {wanted}."
        )


def _definition(body: list[ast.stmt], name: str) -> ast.stmt | None:
    for node in reversed(body):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            return node
        if isinstance(node, ast.Assign) and any(
            isinstance(target, ast.Name) and target.id == name for target in node.targets
        ):
            return node
    return None


def _takes(arguments: ast.arguments, count: int) -> bool:
    named = len(arguments.posonlyargs) + len(arguments.args)
    return (
        named - len(arguments.defaults) <= count
        and (count <= named or arguments.vararg is not None)
        and None not in arguments.kw_defaults
    )
