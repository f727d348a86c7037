# Tabular epsilon-greedy Q-learning. The five techniques at the end are off, and they combine.
type: llmrl.agents.q_learning:QLearning

learning_rate: 0.1
discount: 0.9
epsilon_start: 0.9
epsilon_end: 0.05
epsilon_decay: 0.97
initial_value: 0.0

double_q: false
replay: 0
curiosity: 0.0
count_bonus: 0.0
ucb: 0.0

bins: 8  # the steps that each number of a continuous observation is cut into

knobs:
  learning_rate: {low: 0.001, high: 1, scale: log, meaning: "Higher learns faster but more noisily."}
  discount: {low: 0, high: 1, scale: near_high, meaning: "Higher values distant rewards more."}
  epsilon_start: {low: 0, high: 1, meaning: "Higher takes more random actions at first."}
  epsilon_end: {low: 0, high: 1, scale: near_low, meaning: "Higher takes more random actions late in training."}
  epsilon_decay: {low: 0.8, high: 1, scale: near_high, meaning: "Higher keeps taking random actions for more episodes."}
  initial_value: {low: 0, high: 5, scale: near_low, meaning: "Higher makes untried actions look better."}
  double_q: {kind: choice, choices: [false, true], meaning: "True overrates lucky actions less but learns more slowly."}
  replay: {kind: integer, low: 0, high: 8, meaning: "Higher learns again from more past steps after each step."}
  curiosity: {low: 0, high: 2, scale: near_low, meaning: "Higher seeks out steps whose result was a surprise."}
  count_bonus: {low: 0, high: 2, scale: near_low, meaning: "Higher seeks out rarely visited states."}
  ucb: {low: 0, high: 2, scale: near_low, meaning: "Higher retries rarely chosen actions more."}
