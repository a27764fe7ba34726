"""taper and huggingface_hub each use what the other cached. The hub is a server on this machine."""

import hashlib
import os
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import huggingface_hub as hf
import safetensors.torch
import torch
from huggingface_hub import constants, errors, utils

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from binding import call, taper, to_torch  # noqa: E402

MODEL = "owner/model"
COMMIT = "0123456789" * 4
FILES = {"config.json": b"{}", "sub/weights 1.bin": bytes(range(256)) * 4000}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.command)
        content = FILES.get(self.path.split("/", 5)[5].replace("%20", " "))
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", str(len(content or b"")))
        if content:
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


class SharedCache(unittest.TestCase):
    def setUp(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
        server.requests = self.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.endpoint = f"http://127.0.0.1:{server.server_port}"
        self.cache = self.enterContext(tempfile.TemporaryDirectory())
        settings = {
            "HF_ENDPOINT": self.endpoint,
            "HF_HUB_CACHE": self.cache,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "no_proxy": "127.0.0.1",
        }
        self.enterContext(mock.patch.dict(os.environ, settings))
        # It read its variables when it was imported.
        switches = {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_TELEMETRY": True}
        self.enterContext(mock.patch.multiple(constants, **switches))
        url = hf.hf_hub_url(MODEL, "file", endpoint=self.endpoint)
        self.assertTrue(url.startswith(f"{self.endpoint}/"), url)
        self.enterContext(utils.disable_progress_bars())

    def theirs(self, name, **options):
        return hf.hf_hub_download(
            MODEL, name, cache_dir=self.cache, endpoint=self.endpoint, token=False, **options
        )

    def ours(self, name, **options):
        return call("hub_file", f"hf:{MODEL}", name, **options)

    def test_they_use_what_we_cached(self):
        for name, content in FILES.items():
            path = self.ours(name)
            self.assertEqual(self.theirs(name, local_files_only=True), path)
            self.assertEqual(self.theirs(name), path)
            self.assertEqual(Path(path).read_bytes(), content)
        self.assertEqual(self.requests, ["HEAD", "GET", "HEAD"] * len(FILES))
        self.assertEqual(self.ours("none", optional=True), "")
        self.assertIs(hf.try_to_load_from_cache(MODEL, "none", self.cache), hf._CACHED_NO_EXIST)
        scan = hf.scan_cache_dir(self.cache)
        self.assertEqual(scan.warnings, [])
        self.assertEqual([(r.nb_files, set(r.refs)) for r in scan.repos], [(len(FILES), {"main"})])

    def test_we_use_what_they_cached(self):
        paths = [self.theirs(name) for name in FILES]
        self.assertRaises(errors.EntryNotFoundError, self.theirs, "none")
        self.requests.clear()
        self.assertEqual([self.ours(name) for name in FILES], paths)
        self.assertEqual(self.ours("none", optional=True), "")
        self.assertRaisesRegex(taper.Error, "no such file", self.ours, "none")
        self.assertEqual(self.requests, [])

    def test_we_wait_for_their_lock(self):
        etag = hashlib.sha256(FILES["config.json"]).hexdigest()
        lock = Path(self.cache, ".locks", "models--owner--model", f"{etag}.lock")
        lock.parent.mkdir(parents=True)
        with ThreadPoolExecutor() as pool:
            with utils.WeakFileLock(lock):
                fetching = pool.submit(self.ours, "config.json")
                self.assertRaises(TimeoutError, fetching.result, 0.5)
                self.assertNotIn("GET", self.requests)
            self.assertEqual(Path(fetching.result()).read_bytes(), b"{}")


class Float8(unittest.TestCase):
    def test_every_byte_is_widened_as_pytorch_does(self):
        for dtype in torch.float8_e4m3fn, torch.float8_e5m2:
            x = torch.arange(256).to(torch.uint8).view(dtype)
            with tempfile.TemporaryDirectory() as folder:
                safetensors.torch.save_file({"x": x}, f"{folder}/f")
                file = call("safetensors_open", f"{folder}/f")
                read = to_torch(call("safetensors_get_tensor", file, "x"))
                call("safetensors_close", file)
            torch.testing.assert_close(read, x.float(), rtol=0, atol=0, equal_nan=True)
