# @package _global_
# A scripted planner for env=warehouse. It learns nothing, and sees only what any agent sees.
agent:
  type: llmrl.agents.steering:Steering
  clearance: 0.15
  look_ahead: 2.0
  turn_cost: 0.2
  keep_away: 0.15
  knobs:
    clearance: {low: 0, high: 0.6, meaning: "Higher passes obstacles at more metres, but fits through fewer gaps."}
    look_ahead: {low: 0.3, high: 6, scale: log, meaning: "Higher steers round obstacles sooner."}
    turn_cost: {low: 0, high: 1, meaning: "Higher holds the present heading more firmly."}
    keep_away: {low: 0, high: 0.6, meaning: "Higher backs off from an obstacle at more metres."}

training:
  episodes: 1
  eval_episodes: 20
