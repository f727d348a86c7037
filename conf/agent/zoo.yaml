# @package _global_
# RL Zoo's trainer, from its own hyperparameters. It needs `pip install rl_zoo3`.
defaults:
  - script

agent:
  command: >-
    '${agent.zoo.python}' -m rl_zoo3.train --algo ${agent.zoo.algorithm} --env ${agent.zoo.env}
    --conf-file {zoo} --seed {seed} --log-folder {dir} --eval-freq -1 --num-threads 1 --verbose 0
  results: monitor
  zoo:
    env: ???  # such as CartPole-v1. Without an entry of its own it starts from `atari` or `default`
    algorithm: ppo  # the Zoo's name for it
    python: "{python}"  # the Python that has the Zoo, such as .venv/bin/python
    file: null  # null is the installed Zoo's file for the algorithm
    steps: ${training.steps}  # in place of the entry's n_timesteps
    hyperparams: {}  # changes to the entry, as the Zoo's --hyperparams makes them
    ranges:  # each is tuned if the algorithm has it. A null is filled in around the baseline's value
      learning_rate: &usual {low: null, high: null, scale: null, meaning: null}
      gamma: *usual
      batch_size: *usual
      n_steps: *usual
      n_epochs: *usual
      gae_lambda: *usual
      clip_range: *usual
      ent_coef: *usual
      max_grad_norm: *usual
      target_kl: *usual
      tau: *usual
      train_freq: *usual
      gradient_steps: *usual
      exploration_fraction: *usual
      exploration_final_eps: *usual
      target_update_interval: *usual
      noise_std: *usual
