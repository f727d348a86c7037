defaults:
  - override /env: custom

task: Keep a greenhouse mild for a day, on little fuel, and never let it freeze.

env:
  entry_point: greenhouse.py:Greenhouse
  kwargs: {fuel_price: 0.3}
  step_limit: 24
  info: {fuel: sum, mild: mean, frozen: any}

training: {episodes: 150, eval_episodes: 20}
tune: [agent.learning_rate, agent.discount, agent.epsilon_decay, agent.initial_value]
guardrails:
  frozen: {goal: minimize, margin: 0.05}
test_seeds: 30
