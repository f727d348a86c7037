# @package _global_
warm_start:
  planner:
    type: llmrl.agents.shuttle:Shuttle
    clearance: 0.13
    look_ahead: 4.0
    turn_cost: 0.12
    keep_away: 0.22
