# No model: the textbook remedies for what the diagnosis finds in the curves.
type: llmrl.proposers.rules:Rules
