# @package _global_
# A scripted planner for env=warehouse that drives backward as readily as forward. It learns
# nothing, and sees only what any agent sees.
agent:
  type: llmrl.agents.shuttle:Shuttle
  clearance: 0.13
  look_ahead: 4.0
  turn_cost: 0.12
  keep_away: 0.22
  knobs:
    clearance: {low: 0, high: 0.6, meaning: "Higher passes obstacles at more metres, but fits through fewer gaps."}
    look_ahead: {low: 0.3, high: 12, scale: log, meaning: "Higher steers round obstacles sooner."}
    turn_cost: {low: 0, high: 1, meaning: "Higher holds the present heading more firmly."}
    keep_away: {low: 0, high: 0.6, meaning: "Higher backs off from an obstacle at more metres."}

training:
  episodes: 1
  eval_episodes: 20
