"""The module in which the class of each built-in option lives.

An option's `type` is a permanent name: studies store it, and it is hashed into their ids. A name
that is not listed here is the class's own import path.
"""

from collections.abc import Mapping
from typing import Any

# One config group's settings: `type` names a dataclass, and the other keys are its fields.
Section = Mapping[str, Any]

SCRIPT = "llmrl.agents.script:Script"
CUSTOM_ENV = "llmrl.envs.custom:Custom"

HOMES = {
    "llmrl.agents.deep:Deep": "llmrl.trainers.sb3",
    "llmrl.agents.guided:Guided": "llmrl.presets.language.agent",
    "llmrl.agents.llm:LlmAgent": "llmrl.presets.llm_agent.agent",
    "llmrl.agents.random:Random": "llmrl.agents.untrained",
    SCRIPT: "llmrl.trainers.script.option",
    "llmrl.envs.absent:Absent": "llmrl.envs.interface",
    "llmrl.llm.scripted:Scripted": "llmrl.llm.replay",
    "llmrl.proposers.guide:Guide": "llmrl.presets.language.guide",
    "llmrl.proposers.policies.props:PolicySearch": "llmrl.presets.policy_search.props",
    "llmrl.proposers.policies.samplers:PolicyCMAES": "llmrl.presets.policy_search.samplers",
    "llmrl.proposers.policies.samplers:PolicyHybrid": "llmrl.presets.policy_search.samplers",
    "llmrl.proposers.policies.samplers:RandomPolicies": "llmrl.presets.policy_search.samplers",
    "llmrl.proposers.policies.samplers:RandomPolicyHybrid": "llmrl.presets.policy_search.samplers",
    "llmrl.rewards.language.model:LanguageRewardModel": "llmrl.presets.language.reward_model",
    "llmrl.rewards.language.model:RobustLanguageRewardModel": "llmrl.presets.language.reward_model",
    "llmrl.rewards.language:LanguageRewards": "llmrl.presets.language.rewards",
    "llmrl.rewards.native:Native": "llmrl.rewards.basic",
    "llmrl.rewards.weighted:Weighted": "llmrl.rewards.basic",
    "llmrl.search.periodic:PeriodicGate": "llmrl.presets.policy_search.gate",
}


def import_path(name: str) -> str:
    return f"{HOMES[name]}:{name.rpartition(':')[2]}" if name in HOMES else name
