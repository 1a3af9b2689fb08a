"""A `warpdiff up` of its own for a benchmark, and the standard sweep."""

import json
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

Json = dict[str, Any]

MATMUL = Path(__file__).resolve().parent.parent / "examples/matmul"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def standard_sweep() -> Json:
    repro = tomllib.loads((MATMUL / "repro.toml").read_text())
    return repro | {"files": {name: (MATMUL / name).read_text() for name in (repro["source"], repro["reference"])}}


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


@dataclass
class Service:
    url: str
    pid: int
    data: Path

    def submit(self, repro: Json) -> str:
        with OPENER.open(f"{self.url}/api/v1/repros", json.dumps(repro).encode()) as answer:
            return str(json.load(answer)["id"])

    def follow(self, repro_id: str) -> Iterator[Json]:
        """Each status, up to the last."""
        with OPENER.open(f"{self.url}/api/v1/repros/{repro_id}/events") as events:
            yield from (json.loads(line[5:]) for line in events if line.startswith(b"data: {"))

    def worker_pid(self) -> int:
        tasks = Path(f"/proc/{self.pid}/task").glob("*/children")
        children = (int(pid) for task in tasks for pid in task.read_text().split())
        return next(pid for pid in children if "postgres" not in Path(f"/proc/{pid}/comm").read_text())


@contextmanager
def running(binary: str) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as data:
        command = ["env", "-u", "DATABASE_URL", "WARPDIFF_LOG=error", binary, "up", "--listen", "127.0.0.1:0"]
        with subprocess.Popen([*command, "--data", data], stdout=subprocess.PIPE, text=True) as up:
            try:
                assert up.stdout
                yield Service(up.stdout.readline().split()[-1], up.pid, Path(data))
            finally:
                up.terminate()
