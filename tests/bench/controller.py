"""A controller process, and what it costs."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cluster import DIRECTORY, Json, seconds_until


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

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def mib(self, field: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) // 1024

    @contextmanager
    def cost(self, units: int) -> Iterator[Json]:
        """Once the block ends, the dict holds its cost, for each of `units` where that makes sense."""
        logs = [(DIRECTORY / name).open() for name in ("audit.log", "registry.log")]
        for log in logs:
            log.seek(0, os.SEEK_END)
        result: Json = {}
        start, cpu = time.monotonic(), self.cpu_seconds()
        yield result
        seconds, cpu = time.monotonic() - start, self.cpu_seconds() - cpu
        requests = [json.loads(line) for line in logs[0] if '"ResponseComplete"' in line and line.endswith("\n")]
        requests = [each for each in requests if ":kube-system:" not in each["user"]["username"]]
        as_installer = [each for each in requests if each["user"]["username"].endswith(":installer")]
        result.update(
            seconds=round(seconds, 2),
            cpu_ms_each=round(cpu * 1000 / units, 1),
            percent_of_a_core=round(cpu * 100 / seconds, 1),
            api_requests_each=round(len(requests) / units, 1),
            object_writes=sum(each["verb"] not in ("get", "list", "watch") for each in as_installer),
            registry_requests=len(logs[1].readlines()),
            peak_mib=self.mib("VmHWM"),
        )
