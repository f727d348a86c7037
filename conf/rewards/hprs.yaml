# Shaping from safety, target and comfort requirements. The file's constants are tuned.
type: llmrl.rewards.hprs:HPRS
spec: null  # a YAML file, or `warehouse` for the built-in one: see docs/reference.md#requirement-files
discount: null  # applied to the next state's potential; null follows agent.discount, or is 1 for an agent with none
scale: 1.0  # multiplies the change in potential
terminal: invariant  # invariant gives a terminal state no potential; original leaves the last step unshaped
base: auto  # target pays 1 while every target holds, native is the environment's reward, and a variable pays its value; auto is the variable `success` if there is one, and otherwise target

# Terms outside the potential, as CONSTANT: VARIABLE. Each counts only if the file has the constant.
progress: {delta_dist_weight: dist_to_goal}  # paid for each unit that the variable falls
penalties: {collision_penalty: collision}  # charged on every step for each unit of it
