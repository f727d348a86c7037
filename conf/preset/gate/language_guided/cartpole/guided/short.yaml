# @package _global_
# A trial takes a fraction of a second here, so the gate can afford to see small gains.
gate:
  first_seeds: null
  looks: [8, 16, 32]
