# A model that Ollama serves. llm=ollama:NAME is short for llm=ollama llm.model=NAME.
type: llmrl.llm.provider:Provider
provider: ollama
model: null  # a name that `ollama list` shows
api_base: null  # null is OLLAMA_API_BASE, or else http://localhost:11434
api_key_file: null  # a file that holds the key alone, or a line such as NAME_API_KEY=...

num_ctx: null  # the window that Ollama loads the model with; null is 4096, plus what long replies need
max_tokens: null  # for a reply and its reasoning; null suits the model, and rises if a reply is cut off
temperature: null  # from 0 to 2; null leaves it to the model
reasoning_effort: null  # such as low or high, for a model that reasons
structured_output: true  # send the reply's JSON schema, where the model takes one

timeout: 900  # seconds for one request
retries: 8  # further requests after a timeout, a rate limit, a server error or a dropped connection
backoff: 0.5  # seconds before the first retry; it doubles each time, up to 15

usd_per_million_input: null  # null is free
usd_per_million_output: null  # likewise, for replies
