# @package _global_
agent:
  learning_rate: 0.5
training:
  episodes: 1200
  eval_episodes: 50
