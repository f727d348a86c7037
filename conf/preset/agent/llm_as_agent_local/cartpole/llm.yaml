# @package _global_
env:
  step_limit: 50  # a run then has at least four episodes
training:
  steps: 200
control_seeds: 150  # the gain is small beside the noise
controls:
  q_learning:
    bins: 2
    learning_rate: 0.05
    discount: 0.9
    initial_value: 10.0  # the value of never falling
    knobs:
      initial_value: {high: 10}
