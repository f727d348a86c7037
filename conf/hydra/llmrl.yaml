run:
  dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
sweep:
  dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  subdir: ${hydra.job.num}
# llmrl saves each study's config itself, with keys masked and without overwriting anything.
output_subdir: null
job:
  name: llmrl
  chdir: false
