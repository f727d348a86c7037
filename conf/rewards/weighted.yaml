# Train on a weighted sum of the environment's signals. The score ignores these weights.
type: llmrl.rewards.weighted:Weighted
per_signal: true  # a weight is tuned only where the environment has that signal

goal: 3.0
trap: -2.0
move: -0.05
sense: -0.01
reward: 1.0  # env=custom offers its own reward as a signal

knobs:
  goal: {low: 0, high: 20, meaning: "Higher pays more for reaching the goal."}
  trap: {low: -20, high: 1, meaning: "Higher punishes traps less, so the agent takes more risks."}
  move: {low: -1, high: 0.1, scale: near_high, meaning: "Higher makes moving cheaper; above zero it pays to wander."}
  sense: {low: -1, high: 0.1, scale: near_high, meaning: "Higher makes sensing cheaper, so the agent stands still more."}
  reward: {low: 0, high: 2, meaning: "Higher pays more of the environment's own reward."}
