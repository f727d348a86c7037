# @package _global_
control_seeds: 300  # the gain is small beside the noise
controls:
  q_learning:
    learning_rate: 0.1
