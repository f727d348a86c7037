# Acts at random and learns nothing.
type: llmrl.agents.random:Random
