# @package _global_
# Hydra merges maps, so the proposer's usual settings are dropped before another form sets its own.
proposer: null
