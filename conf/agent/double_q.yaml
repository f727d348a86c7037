# Q-learning with two tables, each valuing the other's choice.
defaults: [q_learning, _self_]

double_q: true
