"""Tiny wheels, and an index of them on this machine that asks for a password."""

import base64
import contextlib
import functools
import hashlib
import http.server
import subprocess
import threading
import zipfile

from uv import find_uv_bin

PASSWORD = "s3cret-of-the-index"


def wheel(folder, name, version, needs=(), files=None, commands=None):
    """By default its module holds VERSION, and its command of the same name prints that and the interpreter."""
    stem = f"{name.replace('-', '_')}-{version}"
    path, info = folder / f"{stem}-py3-none-any.whl", f"{stem}.dist-info"
    module = f"import sys\nVERSION = '{version}'\ndef main():\n    print(VERSION, sys.executable)\n"
    described = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    commands = [f"{name} = {name}:main"] if commands is None else commands
    contents = (files or {f"{name}.py": module}) | {
        f"{info}/METADATA": described + "".join(f"Requires-Dist: {need}\n" for need in needs),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "\n".join(["[console_scripts]", *commands]),
    }
    record = [f"{inside},sha256={_hash(text)},{len(text)}" for inside, text in contents.items()]
    contents[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for inside, content in contents.items():
            archive.writestr(inside, content)
    return path


def _hash(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def uv(*arguments, cwd, env=None):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=cwd, env=env, check=True)


def git(*arguments, cwd):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], cwd=cwd, check=True)


class _Index(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        is_known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        return super().send_head() if is_known else self.send_error(401)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def private_index(folder):
    """Gives the URL, with its password, of a folder that holds a folder of wheels for each package."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Index, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
