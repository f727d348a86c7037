from llmrl.driver.opening import reachable_store
from llmrl.keys.redaction import redact
from llmrl.report.mlflow.uri import TRACKING_VARIABLE
from tests.support.models import Notices

URI = "http://me:made-up@127.0.0.1:5000"


def test_a_store_whose_password_is_not_given_is_left_for_a_later_sync(tmp_path, monkeypatch):
    notices = Notices()
    monkeypatch.setenv(TRACKING_VARIABLE, URI)
    assert reachable_store(redact(URI), tmp_path, notices) == URI
    assert reachable_store(None, tmp_path, notices) is None and not notices.lines
    monkeypatch.delenv(TRACKING_VARIABLE)
    assert reachable_store(redact(URI), tmp_path, notices) is None
    assert f"sync {tmp_path} tracking.uri=..." in notices.text
