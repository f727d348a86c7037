# The model that `llm` names chooses every action. It runs in experiment=llm_as_agent.
type: llmrl.agents.llm:LlmAgent

history: run  # what the model is shown of its past: the whole run, or only this episode
memory: null  # the most past steps that it is shown; null is as many as its window holds
describe: false  # true tells it the task, as a contrast to bare numbers
decimals: 3  # of each number in a continuous state
attempts: 2  # replies to one step; an illegal one is sent back with the reason
fallback: random  # the action when none was legal: random, or first
