# @package _global_
# The task is a sentence. A model's comparisons teach a reward, and its guidance is tried in turn.
# conf/preset/agent/language_guided holds what depends on the environment.
defaults:
  - /preset/no_guardrails
  - override /agent: guided
  - override /rewards: language
  - override /proposer: guide
  - override /gate: short

use_reward_model: true  # offer the language reward
use_skill_decomposition: true  # offer skills
use_curriculum: true  # offer easier versions to train in first
use_exploration_guide: true  # offer curiosity, with suggested goals
intrinsic_reward_scale: 0.5  # what curiosity pays for a new state
exploration_fraction: 0.1  # the share of actions chosen for novelty alone

variants: 1
objective:
  metric: judged_score  # name a true metric here if you have one
guardrails: {}
test_seeds: 10
ablation_seeds: 0
budget:
  cycles: 4
