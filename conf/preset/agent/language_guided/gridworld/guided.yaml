# @package _global_
agent:
  learning_rate: 0.2
  discount: 0.9
training:
  episodes: 1200
  eval_episodes: 50
