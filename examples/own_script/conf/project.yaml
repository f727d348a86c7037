defaults:
  - override /agent: script
  - override /gate: short

task: Balance a pole on a cart for as long as possible.

agent:
  command: "{python} train.py --lr {lr} --gamma {gamma} --timesteps {steps} --seed {seed}"
  results: monitor
  last: 20
  knobs:
    lr: {value: 1e-4, low: 1e-5, high: 1e-2, scale: log, meaning: Higher learns faster but more noisily.}
    gamma: {value: 0.9, low: 0.8, high: 1, scale: near_high, meaning: Higher values distant rewards more.}

training: {steps: 5000}
budget: {cycles: 2}
