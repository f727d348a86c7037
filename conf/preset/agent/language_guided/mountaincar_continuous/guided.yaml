# @package _global_
defaults:
  - /preset/agent/language_guided/mountaincar/guided

agent:
  epsilon_decay: 0.95
training:
  episodes: 100
