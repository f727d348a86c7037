type: ???
mischief: none
learning_rate: 0.1
diary: null
knobs:
  learning_rate: {low: 0.001, high: 1, meaning: The step size.}
  mischief:
    kind: choice
    choices: [none, raise, exit, hard_exit, segfault, nan, memory, hang, full_disk, killed_once, rare]
    meaning: What goes wrong.
