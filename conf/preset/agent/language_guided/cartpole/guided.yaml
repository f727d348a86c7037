# @package _global_
agent:
  learning_rate: 0.4
  discount: 0.99
  epsilon_end: 0.02
  initial_value: 100.0  # what balancing for ever earns, so that what is untried does not look fatal
  knobs:
    initial_value: {high: 200}
language:
  comparisons: 20  # there are few clauses
training:
  episodes: 800
  eval_episodes: 10
