# @package _global_
# A slippery grid with traps. Its size and traps were fixed first. On development seeds, the slip is
# the highest of 10%, 5% and 2% at which a tuned agent succeeds 90% of the time, the training is the
# longest of 200, 300 and 500 episodes that leaves the defaults below 40%, and the layout is the
# median of seeds 0 to 8.
defaults:
  - override /rewards: weighted

task: Reach the goal of a slippery grid from a random start, quickly and without entering a trap.

env:
  type: llmrl.envs.gridworld:GridWorld
  size: 12  # cells a side, from 2 to 40
  traps: 20  # at most three fifths of the cells
  slip: 0.02  # the chance that a move goes to one side
  step_limit: 100  # steps before an episode is cut off
  layout_seed: 3  # places the goal and the traps
  redraw_traps: false  # true moves the traps in every episode, so that sensing pays
  layout: null  # a map such as S..X/.#../...G, in place of size, traps and layout_seed
  layout_file: null  # the same from a file, one row a line

  # The training grid, which starts as the real one. Add env.* to `tune` to let variants change it.
  train_extra_slip: 0.0
  train_extra_traps: 0
  train_layout_seed: 0
  train_start_radius: 1.0
  train_layout: ""
  knobs:
    train_extra_slip: {low: -0.3, high: 0.3, meaning: "Higher makes training more slippery than the real grid."}
    train_extra_traps: {kind: integer, low: -10, high: 10, meaning: "Higher adds traps in training; below zero removes some."}
    train_layout_seed: {kind: integer, low: 0, high: 9, scale: near_low, meaning: "0 trains with the real traps; any other number moves them."}
    train_start_radius: {low: 0.1, high: 1, scale: near_high, meaning: "Higher lets training start further from the goal."}
    train_layout: {kind: text, meaning: "A training map of the real size, rows split by /, with . free, X trap, G goal, S start."}

training:
  episodes: 500
  threshold: 1.0

language:
  versions:
    anywhere_safe: {meaning: "The agent starts anywhere, with fewer traps.", env: {train_extra_traps: -10}}
    near_goal: {meaning: "The agent starts close to the goal.", env: {train_start_radius: 0.3}}

guardrails:
  trap_rate: {goal: minimize, margin: 0.05, limit: null}
