# Q-learning with a bonus for rarely taken steps.
defaults: [q_learning, _self_]

count_bonus: 0.5
