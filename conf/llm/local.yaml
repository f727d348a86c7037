# A Hugging Face model in this process. It needs no key.
type: llmrl.llm.local:LocalModel
model: HuggingFaceTB/SmolLM2-1.7B-Instruct  # a chat model's name on huggingface.co, or a folder
temperature: 0.7  # 0 always takes the likeliest token
max_tokens: 768  # the longest reply
context: 4096  # tokens of prompt and reply together, up to the model's own limit; with this model, 1,000 take 0.4 GB
device: auto  # cpu, cuda, cuda:N, mps, or auto: a GPU if there is one
precision: auto  # int8, bfloat16, float16, float32, or auto: int8 on a CPU, 16 bits on a GPU
threads: null  # null uses the machine's cores, up to 8 for int8
