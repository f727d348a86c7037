# @package _global_
# What the deep agents share. Each one's own file has Stable-Baselines3's defaults.
agent:
  type: llmrl.agents.deep:Deep
  discount: 0.99
  policy: auto  # CnnPolicy for an image of 36 by 36 or more, else MlpPolicy; or either by name
  activation: null  # such as relu, tanh or leaky_relu; null is the algorithm's own
  n_envs: 1  # copies of the environment, stepped in turn; training.steps counts them all, and train_freq the steps of each
  normalize_observations: false  # SB3's VecNormalize, whose statistics are frozen in evaluation and saved with the model
  normalize_rewards: false  # in training only: the score stays the environment's own return
  device: auto  # cpu, cuda, cuda:N, mps, or auto: a GPU if there is one
  threads: 1  # torch threads for each trial; more would slow parallel trials
  kwargs: {}  # any other argument of the algorithm, as in +agent.kwargs.max_grad_norm=1
  knobs:
    learning_rate: {low: 0.00001, high: 0.01, scale: log, meaning: "Higher learns faster but more noisily."}
    discount: {low: 0.8, high: 1, scale: near_high, meaning: "Higher values distant rewards more."}
    batch_size: {kind: integer, low: 16, high: 512, scale: log, meaning: "Higher makes each update steadier."}
    first_layer: {kind: integer, low: 16, high: 512, scale: log, meaning: "Higher makes the first hidden layer wider."}
    second_layer: {kind: integer, low: 16, high: 512, scale: log, meaning: "Higher makes the second hidden layer wider."}

training:
  steps: 20000
  eval_episodes: 10

test_seeds: 10
ablation_seeds: null

limits:
  seconds: 3600
