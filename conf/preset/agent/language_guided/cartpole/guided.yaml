# @package _global_
agent:
  learner: auto
  # The rest are for the table.
  learning_rate: 0.4
  discount: 0.99
  epsilon_end: 0.02
  initial_value: 100.0  # what balancing for ever earns, so that what is untried does not look fatal
  knobs:
    initial_value: {high: 200}
language:
  comparisons: 20  # there are few phrases
  clip_steps: 1  # which leaves few enough questions to ask them all
  min_relevance: 1.0  # a sentence that names the pole would leave the cart's phrases no weight
  only_liked_subgoals: true  # a subgoal is paid while it holds, so it must be worth holding
  versions:
    short: {meaning: "The pole must stay up for 50 steps.", env: {step_limit: 50}}
    medium: {meaning: "The pole must stay up for 200 steps.", env: {step_limit: 200}}
training:
  episodes: 2400
  eval_episodes: 5
test_seeds: 20
