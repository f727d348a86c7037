import gymnasium
import numpy as np
import pytest

from llmrl.agents.shuttle import Shuttle
from llmrl.envs.warehouse import Warehouse
from llmrl.presets.online_shaping.demonstrations import demonstrate

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")


def small(env, **settings):
    from llmrl.agents.td3_bc import TD3BC

    shape = {"net_arch": [32, 32], **settings.pop("policy_kwargs", {})}
    return TD3BC(
        "MlpPolicy", env, policy_kwargs=shape, batch_size=64, buffer_size=5000, seed=0, **settings
    )


def actions(model, observations):
    return np.array([model.predict(each, deterministic=True)[0] for each in observations])


@pytest.mark.parametrize(
    "settings",
    [{}, {"magnify": 15}, {"policy_kwargs": {"activation_fn": torch.nn.Tanh}}],
    ids=["plain", "magnified", "tanh"],
)
def test_it_acts_as_td3_does_with_the_same_weights_also_after_training(settings, tmp_path):
    model = small(gymnasium.make("Pendulum-v1"), actor_rate=0.01, **settings)
    seen = np.random.default_rng(0).uniform(-1, 1, (5, 3)).astype(np.float32)
    untrained = actions(model, seen)
    model.learn(130).save(tmp_path / "model.zip")
    ordinary = actions(sb3.TD3.load(tmp_path / "model.zip"), seen)
    assert not np.allclose(untrained, ordinary, atol=0.01)
    for found in (actions(model, seen), model.predict(seen)[0]):
        np.testing.assert_allclose(found, ordinary, atol=1e-5)
    reloaded = type(model).load(tmp_path / "model.zip")
    np.testing.assert_allclose(actions(reloaded, seen), ordinary, atol=1e-5)


def test_imitation_holds_the_actor_against_what_the_reward_asks():
    """Larger actions earn more, and the stored ones centre on 0."""
    seen, ends = np.zeros((1, 3), np.float32), {}
    for imitation in (0, 100):
        model = small(gymnasium.make("Pendulum-v1"), imitation=imitation, actor_rate=0.003)
        for action in np.linspace(-1, 1, 200):
            model.replay_buffer.add(seen, seen, np.array([action]), action + 2, True, [{}])
        model.train_critics(150)
        model.train(150, 64)
        ends[imitation] = model.policy.scale_action(actions(model, seen)).item()
    assert abs(ends[100]) < 0.2 and ends[0] > 0.8


def test_demonstrations_teach_the_actor_to_arrive():
    world = Warehouse(rays=8, control_step=0.2, step_limit=None, boxes=0, movers=0)
    model, env = small(world.make(), magnify=15), world.make()

    def arrivals():
        count = 0
        for seed in range(10):
            (observation, _), ended, cut = env.reset(seed=seed), False, False
            while not (ended or cut):
                observation, _, ended, cut, _ = env.step(model.predict(observation)[0])
            count += ended
        return count

    before, planner = arrivals(), Shuttle(0.13, 4.0, 0.12, 0.22)
    sizes = {"steps": 6000, "updates": 1200, "kept": 100, "critic_updates": 2}
    demonstrate(model, planner, world.make(), world.make(), 0, **sizes)
    assert before <= 1 and arrivals() >= 6
    assert model.replay_buffer.size() == model.num_timesteps == 100
