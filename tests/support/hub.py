"""Stand-ins for Hugging Face. That on loopback has the two routes that a download uses."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REVISION = "c0ffee" * 6 + "c0de"
_ROUTES = r"(?:/api/models)?/([^/]+/[^/]+)(?:/revision/(.+)|/resolve/(\w+)/(.+))?"


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.branches = {}
        """The commit of each branch beside the main one. They all hold the same files."""
        self.gated = set()
        self.requests = []
        self.page = None
        """The answer to everything, as from a network that wants a login."""
        self.stall = False
        """Send half of each file, and then nothing until `resume` is set."""
        self.stalled = threading.Event()
        self.resume = threading.Event()

    def publish(self, name, folder):
        files = (file for file in folder.rglob("*") if file.is_file())
        self.repositories[name] = {f.relative_to(folder).as_posix(): f.read_bytes() for f in files}

    def downloads(self):
        marker = f"/resolve/{REVISION}/"
        return [
            path.split(marker)[1]
            for verb, path in self.requests
            if verb == "GET" and marker in path
        ]


class FolderHub:
    """In place of our own `Hub`, for tests that need no process and no network."""

    revision = REVISION

    def __init__(self, folder):
        self._folder = folder
        self.repository = f"acme/{folder.name}"
        self.files = [file.name for file in folder.iterdir()]
        self.downloads = []

    def download(self, files):
        self.downloads += files
        return self._folder


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        match = re.fullmatch(_ROUTES, path)
        name, listed, fetched, file = match.groups() if match else [None] * 4
        revision = listed or fetched or "main"
        commit = {"main": REVISION, **hub.branches}.get(revision, revision)
        if hub.page is not None:
            self._send(200, hub.page)
        elif name not in hub.repositories:
            self._send(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif file is None:
            siblings = [{"rfilename": file} for file in hub.repositories[name]]
            self._send(200, json.dumps({"id": name, "sha": commit, "siblings": siblings}).encode())
        elif name in hub.gated:
            self._send(401, b"{}", {"X-Error-Code": "GatedRepo"})
        elif file not in hub.repositories[name]:
            self._send(404, b"{}", {"X-Error-Code": "EntryNotFound"})
        else:
            body = hub.repositories[name][file]
            etag = f'"{hashlib.sha256(body).hexdigest()}"'
            self._send(200, body, {"ETag": etag, "X-Repo-Commit": commit}, hub.stall)

    do_HEAD = do_GET

    def _send(self, status, body, headers=None, stall=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if stall else body)
            if stall:
                self.server.stalled.set()
                self.server.resume.wait(60)

    def log_message(self, *_):
        pass
