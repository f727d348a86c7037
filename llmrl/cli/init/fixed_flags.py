"""The flags that `init` does not open to the search, as they change the score's own measure."""

import re

REWARD = "a different scale, clip or weight changes the score with no better agent"
EVALUATION = "a different evaluation changes the score with no better agent"
LENGTH = "a longer run would win by costing more"
DIFFICULTY = "an easier task would win with no better agent"


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(words.split())})\b")


_REWARD = _any_of(r"\w*reward\w* rews? rew(scale|clip|norm) rwd scores? returns? ret fitness r")
_OF_THE_LEARNER = _any_of("lr learning gamma discount decay lambda lam loss")
_EVALUATION = _any_of(
    r"eval\w* test\w* valid\w* (val|holdout|last|top)\s(ratio|split|frac\w*|size) "
    r"report\w* metrics? percentile"
)
_CLOCK = _any_of(r"days? hours? minutes? mins seconds? secs wall\w* runtime duration")
_ENVIRONMENT = re.compile(r"(env|environment|task|sim)\b")
_HYPERPARAMETER = _any_of(
    r"lr learning gamma discount decay lambda lam loss ent entropy vf value val baseline kl grad "
    r"gradient l1 l2 reg\w* policy actor critic q bc aux\w* priority per prioritized init "
    r"warmup anneal\w* explor\w* eps epsilon tau polyak soft target\supdate step\ssize stepsize "
    r"replay utd batch minibatch clip cliprange noise\sscale action\sscale momentum dropout"
)
_WEIGHT = _any_of(
    r"bonus\w* penalty penalties costs? shaping weights? w multiplier mult alive healthy "
    r"coef\w* scale scaling factor gain offset shift"
)
_LENGTH = _any_of(
    r"total \w*steps? episodes? epochs? iters? iterations? frames? updates generations horizon "
    r"budget time timeout length len millions? "
    r"(train\w*|data)\s(ratio|frac\w*|split|size)"
)
_DIFFICULTY = _any_of(
    r"difficulty hardness curriculum gravity wind turbulence friction mass slip\w* sticky "
    r"obstacles? density ^level$ randomi[sz]ation disturbance success solved? goal tolerance "
    r"(obs|observation|sensor|env)\snoise target\s(radius|dist\w*|speed|vel\w*)"
)
# PPO's rollout and its passes over it are whole numbers that a user may well open.
_PER_UPDATE = re.compile(r"(\w+ )*(n|num|update|ppo|rollout) (steps?|epochs)")


def reason_to_fix(flag: str, whole: bool = False) -> str | None:
    """Why the search may not change this flag, if it may not. `whole` describes its value."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", flag)).lower()
    if _EVALUATION.search(words):
        return EVALUATION
    if _REWARD.search(words):
        return None if _OF_THE_LEARNER.search(words) else REWARD
    if _CLOCK.search(words):
        return LENGTH
    if _ENVIRONMENT.match(words):
        return LENGTH if _LENGTH.search(words) else REWARD if _WEIGHT.search(words) else DIFFICULTY
    if _HYPERPARAMETER.search(words) or (whole and _PER_UPDATE.fullmatch(words)):
        return None
    kinds = ((_WEIGHT, REWARD), (_LENGTH, LENGTH), (_DIFFICULTY, DIFFICULTY))
    return next((reason for pattern, reason in kinds if pattern.search(words)), None)
