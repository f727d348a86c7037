"""Every key here is made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.keys import redaction
from llmrl.keys.patterns import is_secret
from llmrl.keys.redaction import holds_secret, is_secret_file, redact, remember_secrets_in

KEY = "made4up7Value9Q2"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch, tmp_path):
    monkeypatch.setattr(redaction, "_remembered", set())
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name",
    """OPENAI_API_KEY_2 OPENAI_API_KEY2 OPENAI_API_KEY_BACKUP PGPASSWORD MYSQL_PWD DB_PASS HF_TOKEN
    AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID SLACK_WEBHOOK_URL SENTRY_DSN GITHUB_PAT TOKEN_GITHUB
    MY_KEY apiKey CLIENT_SECRET GPG_PASSPHRASE""".split(),  # noqa: SIM905
)
def test_a_secret_variable_is_masked(monkeypatch, name):
    monkeypatch.setenv(name, KEY)
    assert is_secret(name, KEY)
    assert redact(f"got {KEY}.") == "got [redacted]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "false"),
        ("PWD", "/home/me/project7"),
        ("OLDPWD", "/home/me/project7"),
        ("MAX_TOKENS", "100000000"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Xq81b/agent.41"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/gcp-4417.json"),
        ("SSH_PRIVATE_KEY", "~/.ssh/id_rsa"),
        ("OPENAI_API_KEY_FILE", "/run/keys/k81726354"),
        ("INPUT_KEY", "observation"),
        ("MONITOR_KEY", "eval/mean_reward"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("KEY_REWARD", "0.00012345"),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
        ("POSTGRES_PASSWORD", "postgres"),
    ],
)
def test_a_harmless_variable_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert not is_secret(name, value)
    assert redact(f"got {value}") == f"got {value}"


@pytest.mark.parametrize(
    "url",
    [
        f"postgres://me:{KEY}@db.invalid/runs",
        f"redis://:{KEY}@db.invalid",
        f"https://{KEY}@git.invalid/me/repo",
        f"https://data.invalid/a?page=2&access_token={KEY}&b=1",
        f"https://data.invalid/a?sig={KEY}",
        f"https://hooks.slack.com/services/{KEY}",
    ],
    ids=lambda url: url.replace(KEY, ""),  # pytest puts the id in a variable
)
def test_a_urls_secret_is_masked_in_it_and_alone(monkeypatch, url):
    assert redact(url) == url.replace(KEY, "[redacted]")
    assert redact(KEY) == KEY
    monkeypatch.setenv("SOURCE", url)
    assert redact(KEY) == "[redacted]"


def test_a_password_of_digits_does_not_mangle_a_score(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "31415926")
    assert redact("31415926 0.31415926") == "[redacted] 0.31415926"


@pytest.mark.parametrize(
    "text",
    [
        f'wandb.login(key="{KEY}")',
        f'os.environ["WANDB_API_KEY"] = "{KEY}"',
        f'api_key: str = "{KEY}"',
        f'{{"token": "{KEY}"}}',
        f"wandb:\n  api_key: {KEY}\n",
        f"export HF_TOKEN={KEY}\r\n",
        f"python train.py --hf-token {KEY} --lr 1",
        f"Authorization: Bearer {KEY}",
        f"client = Client('sk-{KEY}')",
        f"login('hf_{KEY}abcd')",
        f"ghp_{KEY}abcd",
        f"-----BEGIN RSA PRIVATE KEY-----\n{KEY}\n-----END RSA PRIVATE KEY-----",
    ],
    ids=lambda text: text.replace(KEY, ""),
)
def test_a_key_is_recognised_without_being_known(text):
    assert holds_secret(text)
    assert KEY not in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "key = jax.random.PRNGKey(0)",
        "key, subkey = jax.random.split(key)\nactor_key = keys[0]\nkey=rng_key1",
        'obs_key: "observation"\nkey: achieved_goal\nmetric_key = "charts/episodic_return"',
        'api_key = os.environ["WANDB_API_KEY"]',
        'API_KEY_VARIABLE = "WANDB_API_KEY"\napi_key = "WANDB_API_KEY"',
        "login(token=args.hf_token, password=password)",
        "password: str\napi_key: ${oc.env:WANDB_API_KEY}\nexport HF_TOKEN=$MY_TOKEN",
        'pad_token = "<pad>"\nkey = "MiniGrid-DoorKey"\nsigma=0.00012345',
        'url = f"postgres://{user}:{password}@{host}/db"',
        "git clone ssh://git@host.invalid/task-sk-learning-curves-2024",
        "from huggingface_hub import hf_hub_download",
        "train.py --hf-token {env:HF_TOKEN} https://{env:GIT_TOKEN}@git.invalid",
    ],
)
def test_ordinary_code_holds_no_key(text):
    assert not holds_secret(text)
    assert redact(text) == text


def test_key_files_are_told_by_name():
    keys = ".env .env.local prod.env .netrc a.pem id_rsa credentials.json secrets.yaml token"
    assert all(map(is_secret_file, [*keys.split(), "openai_key.txt", "conf/.hf_token"]))
    others = "tokenizer.json key_door.py key_door.yaml env.py tokens.txt monkey.txt door_key.py"
    assert not any(map(is_secret_file, others.split()))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env.local", f"\ufeffexport WANDB_API_KEY='{KEY}' # mine\r\nINPUT_KEY=observation\r\n"),
        ("prod.env", f"not an assignment\nDATABASE_URL=postgres://me:{KEY}@db.invalid/a"),
        (".netrc", f"machine api.invalid\n  login observation\n  password {KEY}\n"),
        (".pgpass", f"db.invalid:5432:observation:me:{KEY}\n"),
        ("openai_key.txt", f"{KEY}\n"),
        ("credentials", f"[observation]\naws_secret_access_key = {KEY}\n"),
        ("settings.py", f'TOKEN = "{KEY}"\nKEY = "observation"'),
    ],
    ids=lambda text: text.replace(KEY, ""),
)
def test_the_keys_in_a_file_are_learnt(tmp_path, capsys, name, content):
    (tmp_path / name).write_text(content, "utf-8")
    remember_secrets_in([tmp_path / "missing", tmp_path, tmp_path / name])
    assert redact(f"observation {KEY}") == "observation [redacted]"
    assert holds_secret(KEY)
    assert capsys.readouterr().err == ""


def test_the_working_folders_dotenv_is_always_known(tmp_path):
    assert redact(KEY) == KEY
    (tmp_path / ".env").write_text(f"WANDB_API_KEY={KEY}")
    assert redact(KEY) == "[redacted]"


@given(st.lists(st.sampled_from(["key", "=", " ", '"', "://", ":", "@", "\n", "İ", "--", KEY])))
def test_text_changes_just_when_it_holds_a_key(pieces):
    text = "".join(pieces)
    assert (redact(text) != text) == holds_secret(text)
