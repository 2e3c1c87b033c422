"""`ssd-local serve` as a real process on loopback."""

import http.client
import json
import signal
import time
from contextlib import closing, contextmanager

import openai

from .command import allow_interrupts, start

HELLO = [{"role": "user", "content": "Hello"}]
LETTERS = {"grammar": "root ::= [c-z]+"}  # which the tiny models read back as the same tokens


class Server:
    def __init__(self, process):
        self.process = process
        said = []
        while not (line := process.stderr.readline().decode()).startswith("Listening on "):
            said.append(line)
            assert line, said
        self.url = line.split()[-1]
        self.address = self.url.split("/")[2]

    def client(self, key="none"):
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=self.url, api_key=key, max_retries=0, http_client=direct)

    def send(self, method, path, body=None, **headers):
        """Returns the connection, with nothing read."""
        connection = http.client.HTTPConnection(self.address, timeout=60)
        body = json.dumps(body) if isinstance(body, dict) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, headers)
        return closing(connection)

    def ask(self, *request, **headers):
        with self.send(*request, **headers) as connection:
            response = connection.getresponse()
            return response.status, json.load(response)

    def wait_for_requests(self, count):
        deadline = time.monotonic() + 30
        while self.ask("GET", "/health")[1]["requests"] != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@contextmanager
def serving(*arguments):
    with start("serve", "--port", 0, *arguments, preexec_fn=allow_interrupts) as process:
        try:
            yield Server(process)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
            assert (process.returncode, out, err.strip()) == (130, b"", b"")
        finally:
            process.kill()
