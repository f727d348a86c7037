"""Training a deep agent, which steps the environment itself."""

from llmrl.agents.deep import Deep, Greedy
from llmrl.core.learning import Reward
from llmrl.envs.interface import Env
from llmrl.trainers.plan import Lessons, Plan
from llmrl.trainers.reward_wrapper import Paid


def train(plan: Plan, agent: Deep, env: Env, reward: Reward) -> tuple[Lessons, Greedy]:
    paid = Paid(env, reward, report=plan.report)
    model = agent.model(paid, plan.steps, plan.agent_seed)
    agent.learn(model, plan.steps)
    return paid.lessons(), Greedy(model)
