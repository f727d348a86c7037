# @package _global_
# What the deep agents that replay past steps share.
defaults:
  - deep

agent:
  learning_starts: 100
  gradient_steps: 1
  knobs:
    learning_starts: {kind: integer, low: 10, high: 10000, scale: log, meaning: "Higher acts at random for more steps before it learns."}
    train_freq: {kind: integer, low: 1, high: 16, scale: log, meaning: "Higher takes more steps between rounds of updates."}
    gradient_steps: {kind: integer, low: 1, high: 8, scale: log, meaning: "Higher makes more updates in each round."}
