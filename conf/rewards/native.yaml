# Train on the environment's own reward.
type: llmrl.rewards.native:Native
