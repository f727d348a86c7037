# The model says which hyperparameters to move and which way, and TPE finds the numbers.
type: llmrl.proposers.hybrid:Hybrid
every: 3  # cycles from one piece of advice to the next
moves: 3  # the hyperparameters that each piece of advice names
startup: 3  # variants drawn at random before TPE takes over
prompt: auto  # full, short, or auto: short for a model whose window is 8,192 tokens or less
history: null  # the latest cycles that the prompt shows; null is all, or 1 in the short prompt
env_source: true  # show the source of your own environment in the full prompt
