# Any model that LiteLLM knows. The key is read from its provider's usual variable.
type: llmrl.llm.provider:Provider
provider: null  # LiteLLM's name for it; null takes it from `model`
model: null  # PROVIDER/MODEL, such as mistral/mistral-small-latest
api_base: null  # the server, where it is not the provider's own
api_key_file: null  # a file that holds the key alone, or a line such as NAME_API_KEY=...

num_ctx: null  # the window in tokens; null takes it from LiteLLM's table
max_tokens: null  # for a reply and its reasoning; null suits the model, and rises if a reply is cut off
temperature: null  # from 0 to 2; null leaves it to the model
reasoning_effort: null  # such as low or high, for a model that reasons
structured_output: true  # send the reply's JSON schema, where the model takes one

timeout: 300  # seconds for one request
retries: 8  # further requests after a timeout, a rate limit, a server error or a dropped connection
backoff: 0.5  # seconds before the first retry; it doubles each time, up to 15

usd_per_million_input: null  # null takes the list price from LiteLLM's table
usd_per_million_output: null  # likewise, for replies
