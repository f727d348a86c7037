# @package _global_
# Proximal policy optimization, for discrete or continuous actions.
defaults:
  - /preset/deep

agent:
  algorithm: PPO
  learning_rate: 0.0003
  batch_size: 64
  first_layer: 64
  second_layer: 64
  n_steps: 2048
  n_epochs: 10
  gae_lambda: 0.95
  clip_range: 0.2
  ent_coef: 0.0
  knobs:
    n_steps: {kind: integer, low: 64, high: 4096, scale: log, meaning: "Higher takes more steps between updates."}
    n_epochs: {kind: integer, low: 1, high: 20, meaning: "Higher learns from each rollout more times."}
    gae_lambda: {low: 0.8, high: 1, meaning: "Higher trusts real returns more than the critic."}
    clip_range: {low: 0.05, high: 0.5, meaning: "Higher lets an update move the policy further."}
    ent_coef: {low: 0, high: 0.1, scale: near_low, meaning: "Higher keeps the policy more random."}
