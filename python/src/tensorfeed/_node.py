"""What takes Node on the trainer's machine: local servers, and pipelines from modules."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

from . import _frames, _processes
from ._credentials import Target
from .errors import FeedError, error_of

HELPER = "dist/cli/python-helper.js"
LEAST_NODE = (20, 19)
# Node finds the package as an import in each folder would.
FIND = """
console.log(process.versions.node);
for (const folder of process.argv.slice(1)) {
  try {
    console.log(require('node:module').createRequire(folder + '/').resolve('tensorfeed/package.json'));
    break;
  } catch {}
}"""

_module_folders: list[Path] = []
_local: tuple[subprocess.Popen[bytes], socket.socket, Target] | None = None
_has_page = False


def _missing(purpose: str, what: str, fix: str) -> FeedError:
    elsewhere = 'A pipeline that is built in Python needs neither if its service is "host:port"'
    return FeedError("FAILED_PRECONDITION", f"{purpose} needs {what}. {fix}. {elsewhere}")


def _helper_command(purpose: str, folders: list[Path]) -> list[str]:
    get_node = "Install it from https://nodejs.org, or with `conda install -c conda-forge nodejs`"
    get_package = "run `npm install tensorfeed` in this folder, or set TENSORFEED_PACKAGE to the package's folder"
    node = shutil.which("node")
    if not node:
        raise _missing(purpose, "Node.js, which is not on PATH", f"{get_node}. Then {get_package}")
    script = [Path(sys.argv[0]).absolute().parent] if sys.argv else []
    places = [*folders, Path.cwd(), *script]
    found = subprocess.run([node, "-e", FIND, *places], stdout=subprocess.PIPE, text=True, check=True).stdout
    version, *manifests = found.splitlines()
    if tuple(map(int, version.split(".")[:2])) < LEAST_NODE:
        raise _missing(purpose, f"Node.js {LEAST_NODE[0]}.{LEAST_NODE[1]} or later, and this is {version}", get_node)
    roots = [Path(manifest).parent for manifest in manifests]
    if command := shutil.which("tensorfeed"):
        roots += Path(command).resolve().parents[2:3]
    if chosen := os.environ.get("TENSORFEED_PACKAGE"):
        roots = [Path(chosen)]
    if not roots:
        raise _missing(purpose, "the npm package tensorfeed, which was not found", f"To get it, {get_package}")
    if not (roots[0] / HELPER).exists():
        raise _missing(purpose, f"{roots[0] / HELPER}, which is not there", "Upgrade that npm package, or build it")
    return [node, str(roots[0] / HELPER)]


def _run_helper(command: list[str], request: Any = None) -> tuple[subprocess.Popen[bytes], socket.socket, Any]:
    """Gives the process, its standard input and its answer. With a request, that input is then ended."""
    ours, theirs = os.pipe()
    with open(ours, "rb") as replies:
        try:
            child, pipe = _processes.start_child([*command, str(theirs)], pass_fds=[theirs])
        finally:
            os.close(theirs)
        try:
            if request is not None:
                pipe.sendall(b"".join(_frames.encode(request)))
                pipe.shutdown(socket.SHUT_WR)
            reply = _frames.decode(_frames.chunks_of(replies.read()))
        except (EOFError, ConnectionError):
            message = f"Node ended with status {child.wait()} before it answered. Its standard error has the cause"
            raise FeedError("FAILED_PRECONDITION", message) from None
        except BaseException:
            child.kill()
            raise
    if "error" in reply:
        raise error_of(reply["error"])
    return child, pipe, reply["answer"]


def local_target(dashboard_port: int | None = None) -> Target:
    """Starts this process's own servers, once."""
    global _local, _has_page
    _processes.check_not_forked()
    with _processes.lock:
        if not _local or _local[0].poll() is not None:
            command = [*_helper_command('service="local"', _module_folders), "serve"]
            child, pipe, answer = _run_helper(command if dashboard_port is None else [*command, str(dashboard_port)])
            _has_page = dashboard_port is not None
            _local = child, pipe, Target(answer["address"], answer["token"], None, may_call_others=False)
        if dashboard_port is not None and not _has_page:
            _has_page = True
            fix = "Give dashboard_port to the first distribute() that is read"
            warnings.warn(f"The local service already runs without a status page. {fix}", stacklevel=2)
        return _local[2]


def pack_module(file: Path, name: str, args: list[Any]) -> Any:
    """Runs a module, and gives the graph of its dataset."""
    _module_folders.append(file.parent)
    command = [*_helper_command("from_module()", [file.parent]), "pack"]
    child, pipe, graph = _run_helper(command, {"file": str(file), "name": name, "args": args})
    pipe.close()
    child.wait()
    return graph
