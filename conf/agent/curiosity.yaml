# Q-learning with a bonus for prediction error.
defaults: [q_learning, _self_]

curiosity: 0.5
