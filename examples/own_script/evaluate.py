"""Score a model that train.py saved."""

import json
import sys

from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

path, seed = sys.argv[1:]
mean, deviation = evaluate_policy(A2C.load(path), make_vec_env("CartPole-v1", seed=int(seed)))
print(json.dumps({"score": float(mean), "deviation": float(deviation)}))
