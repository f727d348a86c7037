# @package _global_
agent:
  learning_rate: 0.2
  discount: 0.99
training:
  eval_episodes: 10
