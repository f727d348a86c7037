# Shaping from safety, target and comfort requirements. The file's constants become knobs.
type: llmrl.rewards.hprs:HPRS
spec: null  # a YAML file, or `warehouse` for the one that ships: see docs/hprs.md
discount: null  # of the next state's potential; null follows agent.discount
scale: 1.0  # multiplies the change in potential
terminal: invariant  # a terminal state has no potential; `original` leaves the last step unshaped
base: auto  # what the task pays: target, native, a variable, or auto: `success` if there is one

# Terms outside the potential, as CONSTANT: VARIABLE. Each counts only if the file has the constant.
progress: {delta_dist_weight: dist_to_goal}  # paid for each unit that the variable falls
penalties: {collision_penalty: collision}  # charged on every step for each unit of it
