"""Times how long a service takes to name the assembler as the cause. It needs a Hopper card, CUDA 13.0 and CuPy.

Usage: python3 bench/assembler.py WARPDIFF
"""

import secrets
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from service import Service, running, standard_sweep

BENCH = Path(__file__).resolve().parent
RUNS = 5
IDLE_SECONDS = 1.5
LONG_SWEEPS = 3
ARGUMENTS = [
    {"name": "offsets", "type": "i32", "len": 64, "fill": "i % 41 - 20"},
    {"name": "floors", "type": "i32", "len": 64, "fill": "i % 5"},
    {"name": "out", "type": "i32", "len": 64, "expect": "max(abs(i % 41 - 20), i % 5)"},
]


def by_hand() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, BENCH / "peers/by_hand.py", BENCH / "max3.ptx"], check=True)
    return time.perf_counter() - start


def time_cause(service: Service) -> float:
    """Seconds from the submission until a viewer has the report."""
    ptx = (BENCH / "max3.ptx").read_text().replace("distance", f"distance_{secrets.token_hex(6)}")
    repro = {"source": "max3.ptx", "files": {"max3.ptx": ptx}, "toolkit": "13.0", "block": 64, "args": ARGUMENTS}
    time.sleep(IDLE_SECONDS)
    start = time.perf_counter()
    *_, status = service.follow(service.submit(repro))
    if (status["report"] or {}).get("cause") != "assembler":
        sys.exit(f"the assembler was not named: {status['error'] or status['report']['summary']}")
    return time.perf_counter() - start


def main() -> None:
    peer = median(by_hand() for _ in range(3))
    print(f"ptxas and CuPy by hand {peer:.2f} s\n")
    print("| the service is | median | slowest | median over the peer |\n| --- | --- | --- | --- |")
    with running(sys.argv[1]) as service:
        for name, count in [("idle", 0), (f"busy with {LONG_SWEEPS} long sweeps", LONG_SWEEPS)]:
            # Each has minutes of work for the card and for the cores.
            heavy = ({"params": {"n": list(range(400 + at, 480, 4))}, "repeat": 100} for at in range(count))
            load = [service.submit(standard_sweep() | changes) for changes in heavy]
            time.sleep(2 * IDLE_SECONDS)
            times = [time_cause(service) for _ in range(RUNS)]
            if any(next(service.follow(repro))["state"] != "running" for repro in load):
                sys.exit("a long sweep ended too soon")
            print(f"| {name} | {median(times):.2f} s | {max(times):.2f} s | {median(times) / peer:.2f} |", flush=True)


if __name__ == "__main__":
    main()
