# Train on the environment's reward, plus a reward model's reading of `task`: see docs/language.md.
type: llmrl.rewards.language:LanguageRewards

extrinsic_weight: 1.0
language_weight: 1.0
caution: 0.5
discount: null  # the terminal reward is divided by 1 minus this; null takes the agent's

knobs:
  extrinsic_weight: {low: 0, high: 10, scale: near_low, meaning: "Higher pays more of the environment's own reward."}
  language_weight: {low: 0, high: 10, scale: near_low, meaning: "Higher pays more for doing what the task says."}
  caution: {low: 0, high: 3, meaning: "Higher takes more off the language reward where the model is unsure."}
