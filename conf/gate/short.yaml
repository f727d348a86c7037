# The sequential gate on fewer seeds, for slow trials. It is as strict, and misses more small gains.
defaults:
  - sequential

screen_seeds: 4
first_seeds: 2
looks: [4, 8, 16]
