# The hybrid with random advice of the same shape: the control that shows what the model adds.
type: llmrl.proposers.hybrid:RandomHybrid
every: 3  # cycles from one piece of advice to the next
moves: 3  # the hyperparameters that each piece of advice names
startup: 3  # variants drawn at random before TPE takes over
