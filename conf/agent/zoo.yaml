# @package _global_
# RL Zoo's trainer, from its own hyperparameters. It needs `pip install rl_zoo3`.
defaults:
  - script

agent:
  command: >-
    {python} -m rl_zoo3.train --algo ${agent.zoo.algorithm} --env ${agent.zoo.env}
    --conf-file {zoo} --seed {seed} --log-folder {dir} --eval-freq -1 --num-threads 1 --verbose 0
  results: monitor
  zoo:
    env: ???  # the entry to start from, such as CartPole-v1
    algorithm: ppo  # the Zoo's name for it
    file: null  # null is the installed Zoo's file for the algorithm
    steps: ${training.steps}  # in place of the entry's n_timesteps
    ranges:  # each is a knob if the entry has it, widened if need be to hold the entry's value
      learning_rate: {low: 0.00001, high: 0.01, scale: log, meaning: "Higher learns faster but more noisily."}
      gamma: {low: 0.8, high: 1, scale: near_high, meaning: "Higher values distant rewards more."}
      batch_size: {kind: integer, low: 16, high: 512, scale: log, meaning: "Higher makes each update steadier."}
      n_steps: {kind: integer, low: 8, high: 4096, scale: log, meaning: "Higher takes more steps between updates."}
      n_epochs: {kind: integer, low: 1, high: 30, meaning: "Higher learns from each rollout more times."}
      gae_lambda: {low: 0.8, high: 1, meaning: "Higher trusts real returns more than the critic."}
      clip_range: {low: 0.05, high: 0.5, meaning: "Higher lets an update move the policy further."}
      ent_coef: {low: 0, high: 0.1, scale: near_low, meaning: "Higher keeps the policy more random."}
      tau: {low: 0.001, high: 0.1, scale: log, meaning: "Higher lets the target network follow faster."}
      exploration_fraction: {low: 0.01, high: 0.6, meaning: "Higher takes random actions for longer."}
      exploration_final_eps: {low: 0, high: 0.2, meaning: "Higher takes more random actions late in training."}
      target_update_interval: {kind: integer, low: 1, high: 10000, scale: log, meaning: "Higher updates the target network less often."}
