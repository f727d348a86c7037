# @package _global_
# A fixed policy: linear where observations are continuous, a table of actions where they are discrete.
agent:
  type: llmrl.agents.policy:FixedPolicy
  params: null  # the one knob, sized to the environment; null is zeros, or the first action
  # The rest apply to linear policies.
  bias: true  # false leaves out the last row of the vector
  param_min: -6.0  # the range of a search
  param_max: 6.0  # and its upper end
  decimals: 1  # the precision of a search; null is full precision

training:
  episodes: 0
