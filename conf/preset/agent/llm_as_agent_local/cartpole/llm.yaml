# @package _global_
env:
  step_limit: 50  # a run then has at least three episodes
control_seeds: 200  # the gain is small beside the noise
controls:
  q_learning:
    bins: 2
    learning_rate: 0.2
    discount: 0.8
    initial_value: 5.0  # the value of never falling
