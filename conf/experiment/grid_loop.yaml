# @package _global_
# The model tunes agent settings, reward weights or code, and may stop when it sees no more to gain.
variants: 3
