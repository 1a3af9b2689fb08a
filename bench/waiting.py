"""What someone waits for under `warpdiff run` with no GPU, each beside its peer. It needs gcc, and nvcc on the PATH.

Usage: python3 bench/waiting.py WARPDIFF [TABLE...], where a table is `programs`, `kernels`, `growth` or `cores`
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from service import MATMUL, Json

BENCH = Path(__file__).resolve().parent
CORES = sorted(os.sched_getaffinity(0))
RUNS = 5
LAUNCHES = (1000, 21000)
MATMUL_ARGUMENTS = "args = [{ len = 'n * n' }, { len = '2 * n * n', fill = 'i % 7' }, { value = 'n' }]"


@dataclass
class Ran:
    seconds: float
    megabytes: float
    output: str
    # When it said so on stderr.
    reproduced_after: float | None

    @property
    def report(self) -> Json:
        return dict(json.loads(self.output))

    @property
    def cell_seconds(self) -> float:
        return float(self.report["cells"][0]["run_ms"]) / 1000


def tree_megabytes(pid: int) -> float:
    """What a process and all below it hold, without the files that they have mapped."""
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1000
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(tree_megabytes(int(child)) for task in tasks for child in task.read_text().split())
    return 0


def execute(command: Iterable[str | Path], cores: int, watched: bool = False, status: int = 0) -> Ran:
    """Watching costs time, and is for its memory and its stderr."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, CORES[:cores])), *command]
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("w") as errors:
        start, megabytes, reproduced_after = time.perf_counter(), 0.0, None
        with subprocess.Popen(pinned, stdout=output, stderr=errors) as process:
            while watched and process.poll() is None:
                megabytes = max(megabytes, tree_megabytes(process.pid))
                if reproduced_after is None and "Reproduced." in Path(errors.name).read_text():
                    reproduced_after = time.perf_counter() - start
                time.sleep(0.02)
        seconds = time.perf_counter() - start
        output.seek(0)
        if process.returncode != status:
            sys.exit(f"{pinned} gave {process.returncode}: {Path(errors.name).read_text()}{output.read()[:2000]}")
        return Ran(seconds, megabytes, output.read(), reproduced_after)


class Bench:
    def __init__(self, binary: str, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        version = re.search(r"release (\d+\.\d+)", execute(["nvcc", "--version"], 1).output)
        self.toolkit = version[1] if version else sys.exit("nvcc does not tell its version")

    def write(self, source: Path, fields: str) -> Path:
        (self.folder / source.name).write_text(source.read_text())
        (self.folder / "repro.toml").write_text(f"source = '{source.name}'\ntoolkit = '{self.toolkit}'\n{fields}")
        return self.folder

    def run(self, repro: Path, *options: str, cores: int = 2, watched: bool = False, status: int = 0) -> Ran:
        command: list[str | Path] = [self.binary, "run", repro, "--json", "--engine", "emulator", *options]
        return execute(command, cores, watched, status)

    def peer(self, source: Path, *arguments: str) -> float:
        """The seconds that a C program prints."""
        execute(["gcc", "-O2", source, "-lm", "-o", self.folder / "peer"], 1)
        return median(float(execute([self.folder / "peer", *arguments], 2).output.split()[0]) for _ in range(RUNS))

    def launches(self, count: int, manner: int = 0) -> Path:
        return self.write(BENCH / "launches.cu", f"arch = 'sm_90'\nargv = '{count} {manner}'")

    def matmul(self, fields: str) -> Path:
        return self.write(
            BENCH / "kernels.cu", f"kernel = 'matmul'\nthreads = ['n', 'n']\n{MATMUL_ARGUMENTS}\n{fields}"
        )


def row(work: str, seconds: float, peer: str, peer_seconds: float) -> None:
    def shown(seconds: float) -> str:
        return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.3g} ms"

    print(f"| {work} | {shown(seconds)} | {peer} | {shown(peer_seconds)} | {seconds / peer_seconds:.2f} |", flush=True)


def programs(bench: Bench) -> None:
    print("| work | time | peer | its time | ratio |\n| --- | --- | --- | --- | --- |")
    source, pairs = bench.folder / "main.cu", []
    for _ in range(RUNS + 1):
        source.write_text((BENCH / "saxpy.cu").read_text().replace("saxpy", f"saxpy_{secrets.token_hex(6)}"))
        build = execute(["nvcc", source, "-o", bench.folder / "peer"], 2)
        pairs.append((bench.run(source, "--toolkit", bench.toolkit).seconds, build.seconds))
    # The first run may have filled the cache.
    ours, peer = map(median, zip(*pairs[1:], strict=True))
    row("a program of 30 lines, to its verdict", ours, "one `nvcc` build of it", peer)
    round_trip = bench.peer(BENCH / "peers/round_trip.c")
    for manner, name in enumerate(["one more tiny launch", "the same with a wait", "the same on managed memory"]):
        few, many = (min(bench.run(bench.launches(it, manner)).cell_seconds for _ in range(2)) for it in LAUNCHES)
        row(name, (many - few) / (LAUNCHES[1] - LAUNCHES[0]), "a round trip between two processes", round_trip)


def kernels(bench: Bench) -> None:
    print("| work | time | peer | its time | ratio |\n| --- | --- | --- | --- | --- |")
    loop, repro = (
        bench.peer(BENCH / "loops.c", "matmul", "256"),
        "arch = 'sm_80'\nblock = '16x16'\nparams = { n = 256 }",
    )
    for name, options in [("matrix product on one core", ["--no-checks"]), ("the same with checkers", [])]:
        seconds = median(bench.run(bench.matmul(repro), *options, cores=1).cell_seconds for _ in range(3))
        row(name, seconds, "`gcc -O2`", loop)

    slow = "for (volatile int again = 0; again < 40000; again = again + 1) for (int row"
    (bench.folder / "slow.cpp").write_text((MATMUL / "reference.cpp").read_text().replace("for (int row", slow))
    fields = "arch = 'sm_80'\nblock = '8x8'\nthreads = ['n', 'n']\nparams = { n = [20, 21, 22, 23, 24, 25, 26, 27] }\n"
    inputs = "{ len = 'n * n', fill = 'i % 7' }"
    fields += f"reference = 'slow.cpp'\nargs = [{{ len = 'n * n' }}, {inputs}, {inputs}, {{ value = 'n' }}]"
    two, one = (bench.run(bench.write(MATMUL / "matmul.cu", fields), cores=cores).seconds for cores in (2, 1))
    row("eight slow `reference` functions on two cores", two, "on one", one)

    # At the smallest size `in` is one too short.
    faulty = bench.matmul("block = ['16x16', '8x8', '4x4', '32x32']\nparams = { n = [64, 384, 512] }")
    toml = faulty / "repro.toml"
    toml.write_text(toml.read_text().replace("'2 * n * n'", "'2 * n * n - (n == 64)'"))
    ran = bench.run(faulty, watched=True, status=1)
    row("a sweep's first verdict", ran.reproduced_after or ran.seconds, "its report", ran.seconds)


def growth(bench: Bench) -> None:
    def data(times: int) -> Path:
        arguments = "args = [{ len = 'n' }, { len = 'n', fill = 'i % 7' }, { value = 'n' }]"
        fields = f"kernel = 'scan'\narch = 'sm_80'\nblock = 256\nthreads = 'n'\nparams = {{ n = {times << 20} }}"
        return bench.write(BENCH / "kernels.cu", f"{fields}\n{arguments}")

    def cells(times: int) -> Path:
        shapes = [f"{x}x{y}" for x in range(1, 21) for y in range(1, 21)][:: 10 // times]
        return bench.matmul(f"arch = ['sm_75', 'sm_80', 'sm_90']\nblock = {shapes}\nparams = {{ n = 48 }}")

    sizes: list[tuple[str, Callable[[int], Path]]] = [
        ("the data: a scan of 1 and of 10 million", data),
        ("the cells: 120 and 1,200", cells),
        ("the launches: 10,000 and 100,000", lambda times: bench.launches(10000 * times)),
    ]
    print("| ten times | time | grows | memory | grows |\n| --- | --- | --- | --- | --- |")
    for name, repro in sizes:
        small, large = (bench.run(repro(times), watched=True) for times in (1, 10))
        seconds = f"{small.seconds:.2f} s, {large.seconds:.2f} s | {large.seconds / small.seconds:.1f}"
        megabytes = f"{small.megabytes:.0f} MB, {large.megabytes:.0f} MB | {large.megabytes / small.megabytes:.1f}"
        print(f"| {name} | {seconds} | {megabytes} |", flush=True)


def cores(bench: Bench) -> None:
    # With a value or a rule for every buffer, the checked launch is the only one.
    arguments = [
        "{ len = 'n * n', expect = 'n * (1 + i % n % 3)' }",
        "{ len = '2 * n * n', fill = '1 + (i >= n * n) * (i % n % 3)', compare = 'ignore' }",
        "{ value = 'n' }",
    ]
    fields = "kernel = 'matmul'\narch = 'sm_80'\nblock = '16x16'\nthreads = ['n', 'n']\nparams = { n = 1536 }"
    repro = bench.write(BENCH / "kernels.cu", f"{fields}\ntimeout = 60\nargs = [{', '.join(arguments)}]")
    print("| cores | one checked launch | as fast | the whole run | as fast |\n| --- | --- | --- | --- | --- |")
    times = []
    for count in sorted({1, max(1, len(CORES) // 2), len(CORES)}):
        runs = [bench.run(repro, cores=count) for _ in range(3)]
        times.append((median(ran.cell_seconds for ran in runs), median(ran.seconds for ran in runs)))
        shown = (f"{now:.2f} s | {one / now:.1f}" for now, one in zip(times[-1], times[0], strict=True))
        print(f"| {count} | {' | '.join(shown)} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(sys.argv[1], Path(folder))
        for table in (programs, kernels, growth, cores):
            if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
                table(bench)
                print()


if __name__ == "__main__":
    main()
