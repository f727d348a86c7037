# @package _global_
task: Pick up the key, open the door with it, and then reach the goal.

env:
  type: llmrl.envs.key_door:KeyDoor
  # A text map with one S, K, D and G, and no traps.
  layout: ......S#......./.......D......./.......#......./.......#......./.......#......./.......#......./K......#......G
  step_limit: 100  # steps before an episode is cut off
  train_start: start  # key or door begins training there, with that stage done

training:
  episodes: 500
  eval_episodes: 1  # nothing here is random

language:
  comparisons: 20  # there are few phrases
  versions:
    has_key: {meaning: "The agent starts with the key, and must open the door and reach the goal.", env: {train_start: key}}
    door_open: {meaning: "The agent starts in the open door, and must only reach the goal.", env: {train_start: door}}
