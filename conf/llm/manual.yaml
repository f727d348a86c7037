# You copy each prompt to a chat window, and paste or save the reply.
type: llmrl.llm.manual:Manual
model: unnamed chat model  # the model in your chat window, which the results will name
