"""A Hugging Face Hub on 127.0.0.1, with as much of the protocol as the real client needs to push and pull."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_loopback"
OWNER = "tester"


def _sha(content):
    return hashlib.sha1(content).hexdigest()


def commit_of(files):
    return _sha(repr(sorted((path, _sha(content)) for path, content in files.items())).encode())


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle_request(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path in ("/api/whoami-v2", "/api/repos/create") and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid token"}, 401)
        if path == "/api/whoami-v2":
            return self.reply({"name": OWNER, "type": "user", "auth": {"accessToken": {"role": "write"}}})
        if path == "/api/validate-yaml":
            return self.reply({"errors": [], "warnings": []})
        if path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request.get('organization') or OWNER}/{request['name']}"
            hub.repositories.setdefault(name, {})
            hub.created.setdefault(name, request)
            return self.reply({"url": f"{hub.url}/{name}"})

        match = re.fullmatch(r"(?:/api/(?:models|datasets)|/datasets)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", path)
        if not match or match[1] not in hub.repositories or not self.may_read(match[1]):
            return self.reply({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        name, action, revision, file = match.groups()
        files = hub.files_at(name, revision or "main")
        if files is None:
            return self.reply({"error": "Revision not found"}, 404, X_Error_Code="RevisionNotFound")
        return self.serve_repository(name, files, action, file, body)

    def may_read(self, name):
        token = self.server.tokens.get(name)
        return token is None or self.headers["Authorization"] == f"Bearer {token}"

    def serve_repository(self, name, files, action, file, body):
        commit = commit_of(files)
        listed = [{"type": "file", "path": path, "size": len(data), "oid": _sha(data)} for path, data in files.items()]
        if action in (None, "revision"):
            created = self.server.created.get(name, {})
            private = bool(created.get("private")) or created.get("visibility") == "private"
            return self.reply(
                {"id": name, "private": private, "sha": commit, "siblings": [{"rfilename": path} for path in files]}
            )
        if action == "tree" and not file:
            return self.reply(listed)
        if action == "paths-info":
            return self.reply([entry for entry in listed if entry["path"] in parse_qs(body.decode())["paths"]])
        if action == "resolve" and file in files:
            return self.reply(files[file], X_Repo_Commit=commit, ETag=f'"{_sha(files[file])}"')
        if action == "preupload":
            wanted = json.loads(body)["files"]
            return self.reply({"files": [entry | {"uploadMode": "regular", "shouldIgnore": False} for entry in wanted]})
        if action == "commit" and self.server.refuses_commits:
            return self.reply({"error": "Storage quota exceeded"}, 403)
        if action == "commit":
            added = [entry["value"] for entry in map(json.loads, body.splitlines()) if entry["key"] == "file"]
            self.server.tags.setdefault(name, {})[commit] = dict(files)
            files.update({entry["path"]: base64.b64decode(entry["content"]) for entry in added})
            return self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{commit}", "commitOid": commit})
        return self.reply({"error": "Entry not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    do_GET = do_HEAD = do_POST = handle_request


class LoopbackHub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.created, self.refuses_commits = {}, {}, False
        # By repository: the files of each tag, and the only token that may read it.
        self.tags, self.tokens = {}, {}
        # For a child process: the client reads these when it is imported.
        self.environment = {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def files_at(self, name, revision):
        """Returns a repository's files at its main branch, a tag or a commit, or None if there is no such revision."""
        versions = {"main": self.repositories[name], **self.tags.get(name, {})}
        by_commit = {commit_of(files): files for files in versions.values()}
        return (versions | by_commit).get(revision)
