# @package _global_
# A middling robot: it has copied the planner for ten minutes of driving, and gets a short training.
warm_start:
  planner:
    type: llmrl.agents.shuttle:Shuttle
    clearance: 0.13
    look_ahead: 4.0
    turn_cost: 0.12
    keep_away: 0.22
  steps: 3000
  updates: 400
training:
  steps: 5000
  eval_episodes: 100
budget:
  cycles: 5
patch:
  max_change: 1.0  # five patches must be able to cross a constant's range
