"""`llmrl.language` has tasks in words for Python. docs/language.md has an example.

`LLMGuidedConfig` takes `env_name`, which is an `env` option or a Gymnasium id, `llm_model`, the
four `use_` switches, `intrinsic_reward_scale`, `exploration_fraction`, `seed`, `folder` and any
`overrides`. `IntegratedLLMAgent.study` is the latest study's folder. After
`train_from_preferences(comparisons, task)`, its studies use that reward model and ask for no
comparisons. Those are a file's path, or rows as dicts or as `(a, b, preferred)`. On `cartpole`,
call `decompose` after `train` with the same sentence, as its subgoals need the reward model.

```python
from llmrl.language import RobustLanguageRewardModel, load_preferences

model = RobustLanguageRewardModel("bert-base-uncased")
fit = model.train_from_preferences(load_preferences("labels.csv", task="Reach the goal."))
print(fit.held_out_accuracy)
print(model.preference("Reach the goal.", "the agent reaches the goal", "the agent moves up"))
model.save("reward_model.json")
```

In these names, a clause is a phrase and a clip is a trajectory. `LanguageRewardModel` has one head.
Both models have `score(task, clip)` and `load(path)`, and the robust one adds `uncertainty(task,
clip)`, `unfamiliar(clauses)` and `is_exploited(task, clip)`. A subclass, named in
`language.model_type`, overrides `features(task, clauses)`, which gives the head a row of numbers
for each phrase. `StateMemory(space)` counts visits, with `add(observation)` and
`novelty(observation)`.
"""

from llmrl.presets.language.comparisons import load_preferences
from llmrl.presets.language.curiosity import StateMemory
from llmrl.presets.language.instructing import IntegratedLLMAgent, LLMGuidedConfig
from llmrl.presets.language.preset import Comparison, Skill
from llmrl.presets.language.reward_model import LanguageRewardModel, RobustLanguageRewardModel
from llmrl.presets.language.skill_library import SkillLibrary

__all__ = [
    "Comparison",
    "IntegratedLLMAgent",
    "LLMGuidedConfig",
    "LanguageRewardModel",
    "RobustLanguageRewardModel",
    "Skill",
    "SkillLibrary",
    "StateMemory",
    "load_preferences",
]
