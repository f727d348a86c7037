# @package _global_
# Deep Q-learning, for discrete actions.
defaults:
  - /preset/off_policy

agent:
  algorithm: DQN  # the class that trains
  learning_rate: 0.0001
  batch_size: 32
  first_layer: 64
  second_layer: 64
  train_freq: 4
  target_update_interval: 10000
  exploration_fraction: 0.1
  exploration_final_eps: 0.05
  knobs:
    target_update_interval: {kind: integer, low: 10, high: 20000, scale: log, meaning: "Higher refreshes the target network less often, so values spread more slowly."}
    exploration_fraction: {low: 0.01, high: 1, scale: log, meaning: "Higher keeps taking random actions for more of training."}
    exploration_final_eps: {low: 0, high: 0.3, meaning: "Higher takes more random actions late in training."}
