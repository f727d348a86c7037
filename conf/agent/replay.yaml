# Q-learning with experience replay.
defaults: [q_learning, _self_]

replay: 4
