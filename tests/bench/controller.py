"""A controller process, and what it costs."""

import os
import re
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from audit import Audit, by_kind, cpu_seconds, server_cpu_seconds
from cluster import DIRECTORY, Json, seconds_until


def stolen_seconds() -> float:
    """For each core: how long the hypervisor has run other machines in its place."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


class Controller:
    def __init__(self, *flags: str) -> None:
        self.log = DIRECTORY / f"controller-{time.monotonic_ns()}.log"
        command = [os.environ["DAVIT_BIN"], "controller", "--listen", "127.0.0.1:0", *flags]
        environment = os.environ | {"KUBECONFIG": str(DIRECTORY / "davit.kubeconfig")}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.log.with_suffix(".pid").write_text(str(self.process.pid))
        self.await_line(" ready")

    def await_line(self, text: str) -> float:
        return seconds_until(lambda: text in self.log.read_text())

    def stop(self, cleanly: bool = True) -> None:
        self.process.terminate() if cleanly else self.process.kill()
        self.process.wait()
        self.log.with_suffix(".pid").unlink(missing_ok=True)

    def metrics(self) -> str:
        address = re.findall(r"address=(\S+)", self.log.read_text())[0]
        with urllib.request.urlopen(f"http://{address}/metrics") as reply:
            return str(reply.read().decode())

    def rest(self, seconds: float) -> None:
        """Waits, and scrapes the metrics every 30 s as Prometheus would."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.metrics()
            time.sleep(max(0, min(30, end - time.monotonic())))

    def cpu_seconds(self) -> tuple[float, ...]:
        """Its own, those of the programs that it ran, and those of the API server with etcd."""
        return *cpu_seconds(self.process.pid), server_cpu_seconds()

    def mib(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return round(next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024, 1)

    @contextmanager
    def cost(self, units: int, fleet: str = "") -> Iterator[Json]:
        """Once the block ends, the dict holds its cost, for each of `units` where that makes sense.

        Object writes are counted in the namespaces whose names start with `fleet`.
        """
        audit, registry = Audit(), (DIRECTORY / "registry.log").open()
        registry.seek(0, os.SEEK_END)
        result: Json = {}
        start, before, stolen = time.monotonic(), self.cpu_seconds(), stolen_seconds()
        yield result
        seconds, stolen = time.monotonic() - start, stolen_seconds() - stolen
        own, programs, server = (now - then for now, then in zip(self.cpu_seconds(), before))
        requests = audit.requests()
        as_installer = [each for each in requests if each["user"].endswith(":installer")]
        writes = [each for each in as_installer if each["verb"] not in ("get", "list", "watch")]
        by_second = Counter(each["second"] for each in requests)
        result.update(
            seconds=round(seconds, 2),
            cpu_ms_each=round((own + programs) * 1000 / units, 1),
            programs_cpu_ms_each=round(programs * 1000 / units, 1),
            server_cpu_ms_each=round(server * 1000 / units, 1),
            percent_of_a_core=round((own + programs) * 100 / seconds, 1),
            api_requests_each=round(len(requests) / units, 1),
            requests_each=by_kind(requests, units),
            object_writes=sum(f"serviceaccount:{fleet}" in each["user"] for each in writes),
            most_requests_in_a_second=max(by_second.values(), default=0),
            registry_requests=len(registry.readlines()),
            peak_mib=self.mib("VmHWM"),
            percent_stolen=round(stolen * 100 / seconds),
        )
