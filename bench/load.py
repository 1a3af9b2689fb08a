"""Loads a server that holds 100,000 repros with readers and live viewers. It needs psql, and no GPU.

Usage: python3 bench/load.py WARPDIFF
"""

import asyncio
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from service import Service, peak_megabytes, running, standard_sweep

REPROS, VIEWERS, CONNECTIONS, SECONDS, RATE = 100_000, 500, 32, 10, 1000
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

SIZES = """SELECT (SELECT sum(pg_column_size(repros.*)) FROM repros) + (SELECT sum(pg_column_size(runs.*)) FROM runs),
    (SELECT sum(pg_column_size(blobs.*)) FROM blobs)"""
COPIES = f"""CREATE TEMP TABLE ids AS SELECT lpad(n::text, 24, '0') AS copy FROM generate_series(1, {REPROS}) n;
    INSERT INTO repros (id, title, document, manifest, toolkits, secret_hash)
        SELECT copy, title, document, manifest, toolkits, secret_hash FROM repros, ids;
    INSERT INTO runs (id, repro_id, kind, request, state, attempts, result, outline, summary)
        SELECT copy, copy, kind, request, state, attempts, result, outline, summary FROM runs, ids;
    ANALYZE; CHECKPOINT"""


def sql(service: Service, statements: str) -> str:
    command = ["psql", "-qAt", "-h", str(service.data / "postgres"), "-U", "warpdiff", "postgres", "-c", statements]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


async def connect(service: Service) -> Connection:
    return await asyncio.open_connection("127.0.0.1", urlsplit(service.url).port)


async def ask(connection: Connection, path: str) -> bytes:
    """Gives the head of the answer."""
    connection[1].write(f"GET {path} HTTP/1.1\r\nhost: bench\r\naccept-encoding: gzip\r\n\r\n".encode())
    head = await connection[0].readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head
    return head


async def read_pages(service: Service, path: Callable[[], str], rate: float | None) -> tuple[float, float]:
    """Answers a second, and the p99 in ms. At a set rate, a wait counts from when the request was due."""
    start, waits = time.perf_counter(), list[float]()

    async def reader(number: int) -> None:
        connection = await connect(service)
        while (now := time.perf_counter()) < start + SECONDS:
            due = start + number / rate if rate else now
            await asyncio.sleep(due - now)
            head = await ask(connection, path())
            await connection[0].readexactly(int(head.split(b"content-length:")[1].split()[0]))
            waits.append(time.perf_counter() - due)
            number += CONNECTIONS
        connection[1].close()

    await asyncio.gather(*map(reader, range(CONNECTIONS)))
    return len(waits) / (time.perf_counter() - start), 1000 * sorted(waits)[len(waits) * 99 // 100]


def page(rank: float) -> str:
    return f"/r/{round(rank):024}"


MIXES: dict[str, Callable[[], str]] = {
    "100 busy links": lambda: page(random.randint(1, 100)),
    "all, the nth most popular 1/n as often": lambda: page(REPROS ** random.random()),
    "all, equally often": lambda: page(random.randint(1, REPROS)),
}


async def measure(service: Service) -> None:
    # The viewers watch a run that stays open until the worker goes on.
    worker = service.worker_pid()
    os.kill(worker, signal.SIGSTOP)
    try:
        watched = service.submit(standard_sweep())
        run = next(service.follow(watched))["run"]
        viewers = [await connect(service) for _ in range(VIEWERS)]
        await asyncio.gather(*(ask(viewer, f"/r/{watched}/runs/{run}/live") for viewer in viewers))
        peer, _ = await read_pages(service, lambda: "/healthz", None)
        print(f"/healthz, one bare query: {peer:.0f} a second\n")
        print(f"| pages asked for | most a second | p99 at {RATE} a second |\n| --- | --- | --- |")
        for name, mix in MIXES.items():
            most, _ = await read_pages(service, mix, None)
            _, p99 = await read_pages(service, mix, RATE)
            print(f"| {name} | {most:.0f}, {most / peer:.2f} of the peer's | {p99:.0f} ms |")
    finally:
        os.kill(worker, signal.SIGCONT)
    await asyncio.gather(*(until_end(reader) for reader, _ in viewers))
    print(f"\n{VIEWERS} viewers followed a run to its end. The server's peak: {peak_megabytes(service.pid):.0f} MB")


async def until_end(events: asyncio.StreamReader) -> None:
    tail = b""
    while b"event: end" not in tail:
        chunk = await events.read(1 << 16)
        assert chunk, "a viewer was cut off"
        tail = tail[-16:] + chunk


def main() -> None:
    with running(sys.argv[1]) as service:
        *_, status = service.follow(service.submit(standard_sweep()))
        rows, blobs = sql(service, SIZES).split("|")
        print(f"A sweep of {len(status['report']['cells'])} cells stores {rows} bytes, and {blobs} of outputs and PTX")
        sql(service, COPIES)
        asyncio.run(measure(service))


if __name__ == "__main__":
    main()
