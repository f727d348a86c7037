# The model writes every vector of a policy, from the scores of earlier ones.
type: llmrl.proposers.policies.props:PolicySearch
mode: props  # props shows only numbers; props_plus also describes the task
best: 5  # the best vectors that the prompt shows
latest: 3  # and the latest
explain: false  # ask for a sentence with each vector
warmup: ${published.warmup}  # random vectors, played once each before the first cycle
optimum: ${published.optimum}  # the score that the model is told to aim at
step_size: ${published.step_size}  # the size of change that it is told to try
description: ${published.description}  # of the task, for props_plus

feedback_interval: 0  # cycles from one request for your comment to the next; 0 never asks
include_feedback_with_params: true  # show each comment beside the vector that it is about
feedback_file: null  # a file with one comment a line, read in place of the terminal
comments: []  # the same as a list
