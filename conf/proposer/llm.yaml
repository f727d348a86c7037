# The model writes every variant: it tunes, rewrites code or stops.
type: llmrl.proposers.llm:LLMProposer
history: 4  # the most recent cycles that the prompt shows
