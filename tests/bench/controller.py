"""A controller process, and what it costs."""

import json
import os
import re
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
            self.process = subprocess.Popen(command, env=environment, stderr=log)
        self.log.with_suffix(".pid").write_text(str(self.process.pid))
        self.await_line(" ready")

    def await_line(self, text: str) -> float:
        return seconds_until(lambda: text in self.log.read_text())

    def stop(self, cleanly: bool = True) -> None:
        self.process.terminate() if cleanly else self.process.kill()
        self.process.wait()
        self.log.with_suffix(".pid").unlink(missing_ok=True)

    def rest(self, seconds: float) -> None:
        """Waits, and scrapes the metrics every 30 s as Prometheus would."""
        address, end = re.findall(r"address=(\S+)", self.log.read_text())[0], time.monotonic() + seconds
        while time.monotonic() < end:
            with urllib.request.urlopen(f"http://{address}/metrics") as reply:
                reply.read()
            time.sleep(max(0, min(30, end - time.monotonic())))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def mib(self, field: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) // 1024

    @contextmanager
    def cost(self, units: int, fleet: str = "") -> Iterator[Json]:
        """Once the block ends, the dict holds its cost, for each of `units` where that makes sense.

        Object writes are counted in the namespaces whose names start with `fleet`.
        """
        logs = [(DIRECTORY / name).open() for name in ("audit.log", "registry.log")]
        for log in logs:
            log.seek(0, os.SEEK_END)
        result: Json = {}
        start, cpu, stolen = time.monotonic(), self.cpu_seconds(), stolen_seconds()
        yield result
        seconds, cpu = time.monotonic() - start, self.cpu_seconds() - cpu
        stolen = stolen_seconds() - stolen
        requests = [json.loads(line) for line in logs[0] if '"ResponseComplete"' in line and line.endswith("\n")]
        requests = [each for each in requests if ":kube-system:" not in each["user"]["username"]]
        as_installer = [each for each in requests if each["user"]["username"].endswith(":installer")]
        writes = [each for each in as_installer if each["verb"] not in ("get", "list", "watch")]
        by_second = Counter(each["stageTimestamp"][:19] for each in requests)
        result.update(
            seconds=round(seconds, 2),
            cpu_ms_each=round(cpu * 1000 / units, 1),
            percent_of_a_core=round(cpu * 100 / seconds, 1),
            api_requests_each=round(len(requests) / units, 1),
            object_writes=sum(f"serviceaccount:{fleet}" in each["user"]["username"] for each in writes),
            most_requests_in_a_second=max(by_second.values(), default=0),
            registry_requests=len(logs[1].readlines()),
            peak_mib=self.mib("VmHWM"),
            percent_stolen=round(stolen * 100 / seconds),
        )
