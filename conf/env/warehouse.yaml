# @package _global_
task: Drive a two-wheeled robot to its goal by a laser scanner, touching no wall and no obstacle.

env:
  type: llmrl.envs.warehouse:Warehouse
  rays: 36  # up to 360
  control_step: 0.2  # seconds from one action to the next, a multiple of 0.02
  step_limit: null  # null is 40 seconds
  boxes: 3  # that stand still, up to 4
  movers: 4  # obstacles that move, up to 8

training:
  episodes: 100

guardrails:
  collision_rate: {goal: minimize, margin: 0.05, limit: null}
