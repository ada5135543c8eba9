"""What a stretch of time costs the API server, from its audit log and from /proc."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cluster import DIRECTORY, Json


def cpu_seconds(pid: int) -> tuple[float, float]:
    """Its own, and those of its children that have ended."""
    ticks = [int(field) for field in Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15]]
    return sum(ticks[:2]) / os.sysconf("SC_CLK_TCK"), sum(ticks[2:]) / os.sysconf("SC_CLK_TCK")


def server_cpu_seconds() -> float:
    return sum(cpu_seconds(int((DIRECTORY / f"{name}.pid").read_text()))[0] for name in ("apiserver", "etcd"))


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return round(time.monotonic() - start, 3)


class Audit:
    """The requests from now on, other than those of Kubernetes' own controllers."""

    def __init__(self) -> None:
        self.start = (DIRECTORY / "audit.log").stat().st_size

    def requests(self) -> list[Json]:
        with (DIRECTORY / "audit.log").open() as log:
            log.seek(self.start)
            events = (json.loads(line) for line in log if '"ResponseComplete"' in line and line.endswith("\n"))
            return [brief(event) for event in events if ":kube-system:" not in event["user"]["username"]]


def brief(event: Json) -> Json:
    target = event.get("objectRef", {})
    resource = "/".join(target[part] for part in ("resource", "subresource") if part in target)
    return {
        "user": event["user"]["username"],
        "verb": event["verb"],
        "resource": resource or event["requestURI"].split("?")[0],
        "namespace": target.get("namespace", ""),
        "second": event["stageTimestamp"][:19],
    }


def by_kind(requests: list[Json], units: int) -> Json:
    counts = Counter(f"{each['verb']} {each['resource']}" for each in requests)
    return {kind: round(count / units, 2) for kind, count in counts.most_common() if count * 200 >= units}
