# @package _global_
rewards:
  spec: warehouse

patch:
  groups:
    progress: [rewards.delta_dist_weight, rewards.approach_dist]
    safety: [rewards.collision_penalty, rewards.laser_safe]
