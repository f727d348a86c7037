# @package _global_
env:
  step_limit: 10  # too few to reach the goal: what can be learned this soon is to keep off the cliff
training:
  steps: 80
