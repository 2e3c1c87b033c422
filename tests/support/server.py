"""`ssd-local serve` as a real process on loopback."""

import http.client
import json
import re
import signal
import threading
import time
from contextlib import closing, contextmanager

import anthropic
import openai

from .command import allow_interrupts, start

HELLO = [{"role": "user", "content": "Hello"}]
LETTERS = {"grammar": "root ::= [c-z]+"}  # which the tiny models read back as the same tokens
_USUAL_LINE = re.compile(
    r"[A-Z]+ (/\S*|\(no route\)): .*|Tools that only .*|.*: (loaded in .*|unloaded|does not load)|"
)


class Server:
    def __init__(self, process):
        self.process = process
        said = []
        while not (line := process.stderr.readline().decode()).startswith("Listening on "):
            said.append(line)
            assert line, said
        self.url = line.split()[-1]
        self.address = self.url.split("/")[2]
        self.log = []
        lines = (line.decode().strip() for line in process.stderr)
        self.log_reader = threading.Thread(target=self.log.extend, args=[lines], daemon=True)
        self.log_reader.start()

    def client(self, key="none"):
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=self.url, api_key=key, max_retries=0, http_client=direct)

    def anthropic(self, **key):
        return anthropic.Anthropic(
            base_url=f"http://{self.address}",
            max_retries=0,
            http_client=anthropic.DefaultHttpxClient(trust_env=False),
            **key or {"api_key": "none"},
        )

    def events(self, path, body):
        """Of a stream, each with its name."""
        with self.send("POST", path, body | {"stream": True}) as connection:
            text = connection.getresponse().read().decode()
        found = re.findall(r"^event: (.*)\ndata: (.*)\n\n", text, re.MULTILINE)
        return [(name, json.loads(data)) for name, data in found if name != "ping"]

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
            yield (server := Server(process))
            process.send_signal(signal.SIGINT)
            assert (process.wait(timeout=60), process.stdout.read()) == (130, b"")
            server.log_reader.join()
            assert [line for line in server.log if not _USUAL_LINE.fullmatch(line)] == []
        finally:
            process.kill()
