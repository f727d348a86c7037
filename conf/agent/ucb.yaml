# Q-learning with upper confidence bounds.
defaults: [q_learning, _self_]

ucb: 0.5
