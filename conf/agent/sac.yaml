# @package _global_
# Soft actor-critic, for continuous actions.
defaults:
  - /preset/off_policy

agent:
  algorithm: SAC
  learning_rate: 0.0003
  batch_size: 256
  first_layer: 256
  second_layer: 256
  train_freq: 1
  tau: 0.005
  knobs:
    tau: {low: 0.001, high: 0.1, scale: log, meaning: "Higher makes the target networks follow faster."}
