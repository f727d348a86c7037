# @package _global_
# A fixed policy: linear where observations are continuous, a table of actions where they are discrete.
agent:
  type: llmrl.agents.policy:FixedPolicy
  params: null  # the vector that is searched, sized to the environment; null is zeros, or the first action
  # The rest apply to linear policies.
  bias: true  # false leaves out the bias, which is the last row
  param_min: -6.0  # the lowest weight in a search
  param_max: 6.0  # the highest
  decimals: 1  # the precision of a search, from 1 to 12; null is full precision

training:
  episodes: 0
