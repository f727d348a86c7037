# @package _global_
# One segment shows only part of what a patch gains, and a chance to patch never comes again.
# So the gate asks for little here, and leaves the proof to the final test.
gate:
  screen_seeds: 1
  looks: [2]
  alpha: 0.2
