# @package _global_
# Twin delayed DDPG, for continuous actions.
defaults:
  - /preset/off_policy

agent:
  algorithm: TD3
  learning_rate: 0.001
  batch_size: 256
  first_layer: 400
  second_layer: 300
  train_freq: 1
  tau: 0.005
  action_noise: 0.0
  policy_delay: 2
  target_policy_noise: 0.2
  knobs:
    tau: {low: 0.001, high: 0.1, scale: log, meaning: "Higher makes the target networks follow faster."}
    action_noise: {low: 0, high: 1, meaning: "Higher adds more noise to actions in training."}
    policy_delay: {kind: integer, low: 1, high: 4, meaning: "Higher updates the actor less often than the critics."}
    target_policy_noise: {low: 0, high: 0.5, meaning: "Higher smooths the critics' targets more."}
