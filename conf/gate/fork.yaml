# The sequential gate on the fewest seeds, for segments. It is as strict, and finds only clear gains.
defaults:
  - sequential

screen_seeds: 2
looks: [4, 8]
