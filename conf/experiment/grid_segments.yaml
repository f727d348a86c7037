# @package _global_
# One agent trains on in segments, and between them the model may rewrite it: see docs/grid-loop.md.
defaults:
  - override /agent: code
  - override /gate: short

segments:
  enabled: true
variants: 3
training:
  steps: 4000
test_seeds: 20
ablation_seeds: 0
budget:
  cycles: 3  # a rewrite may follow each of four segments but the last
