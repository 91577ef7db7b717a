"""A package index on the loopback interface, serving wheels that a test makes."""

import base64
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class PackageIndex(ThreadingHTTPServer):
    def __init__(self, password=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}
        self.asked = []
        self.status = 200
        self.password = password
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{f'team:{password}@' if password else ''}{self.address}/simple"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def publish(self, name, version="1.0", code="", requires=(), files=None, tag="py3-none-any"):
        """Gives the wheel's hash."""
        about = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        content = {
            f"{name}/__init__.py": code,
            f"{about}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
            f"{about}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{about}/RECORD": "",
        }
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, text in (content | (files or {})).items():
                archive.writestr(path, text)
        self.files[f"{name}-{version}-{tag}.whl"] = packed.getvalue()
        return hashlib.sha256(packed.getvalue()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.asked.append(self.path)
        login = "Basic " + base64.b64encode(f"team:{index.password}".encode()).decode()
        name = self.path.strip("/").rpartition("/")[2]
        links = "".join(
            f'<a href="/files/{file}#sha256={hashlib.sha256(raw).hexdigest()}">{file}</a>'
            for file, raw in index.files.items()
            if file.startswith(f"{name}-")
        )
        body = index.files.get(name, links.encode())
        status = index.status if body else 404
        self.send_response(401 if index.password and self.headers["Authorization"] != login else status)
        self.send_header("Content-Type", "application/octet-stream" if name in index.files else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
