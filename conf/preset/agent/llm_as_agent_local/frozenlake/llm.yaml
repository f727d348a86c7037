# @package _global_
env:
  step_limit: 20
  kwargs:
    is_slippery: false  # on slippery ice, Q-learning needs several hundred steps
task: Cross a frozen lake to the goal without falling into a hole.  # shown only with agent.describe=true
training:
  steps: 100
controls:
  q_learning:
    learning_rate: 1.0
    initial_value: 0.1
