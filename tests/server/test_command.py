"""`nat-ctc serve` as a process."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from nat_ctc.cli.serve import serve
from nat_ctc.server.schema import MULTIPART

# The command, with HTML translation failing in a way that quotes the text.
COMMAND = """
from nat_ctc.cli.main import main
from nat_ctc.server.models import Model
Model.html = lambda self, texts: float(texts[0])
main()
"""


def test_it_logs_no_text_and_finishes_its_requests_after_sigterm(at_port, translator):
    environment = os.environ | {"NAT_CTC_API_KEY": "secret-key"}
    command = sys.executable, "-c", COMMAND, "serve", "--port", "0"
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            server = at_port(int(re.search(rb"http://127\.0\.0\.1:(\d+) with an", process.stdout.readline())[1]))
            assert server.translate("A secret.")[0] == 403
            assert server.call("/translate?q=secret&source=en&target=de&api_key=secret-key", b"")[0] == 200
            assert server.call("/translate", b"secret", f"{MULTIPART}; boundary=x")[0] == 400
            assert server.translate("A secret.", format="html", api_key="secret-key")[0] == 500
            body = json.dumps({"q": "A secret.", "source": "en", "target": "de", "api_key": "secret-key"}).encode()
            with closing(server.connect()) as connection:
                connection.request("POST", "/translate", body[:10], {"Content-Length": str(len(body))})
                assert server.call("/health")[0] == 200  # so the request before it has been taken on
                process.terminate()
                with suppress(ConnectionError):
                    while server.call("/health"):  # until it stops listening
                        pass
                connection.send(body[10:])
                assert [json.load(connection.getresponse())["translatedText"]] == translator.translate(["A secret."])
            log = process.communicate(timeout=60)[0].decode()
        finally:
            process.kill()
    assert process.returncode == 0
    assert log.startswith("A request failed with ValueError") and "secret" not in log


def test_bad_options_name_the_cause(server):
    with pytest.raises(OSError, match=f"Cannot listen on 127.0.0.1, port {server.port}: .*in use"):
        serve(port=server.port)
    with pytest.raises(ValueError, match="--api-key is empty"):
        serve(port=0, api_key="")
