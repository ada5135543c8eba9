"""Runs scenarios, each time on a fresh cluster, and prints the median and the range of every figure.

A scenario gives a JSON object. A list in it holds samples of one figure, and its key `rows` holds the headline figures.
"""

import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from settings import RUNS, program

Json = dict[str, Any]
# The others take long to set up, and give their samples from one cluster.
REPEATED = ("fleet", "large", "chart")


def run(scenario: str, davit: str) -> Json:
    with tempfile.TemporaryDirectory(prefix="davit-bench.") as scratch:
        cluster = str(Path(scratch, "cluster"))
        script = 'hack/cluster up "$1" >&2 && hack/cluster install "$1" && source "$1/env" && exec "$2" -B "$3" "$4"'
        command = ["bash", "-c", script, "bash", cluster, sys.executable, "tests/bench/scenarios.py", scenario]
        try:
            ended = subprocess.run(command, env=os.environ | {"DAVIT_BIN": davit}, stdout=subprocess.PIPE, check=False)
        finally:
            if Path(cluster).exists():
                subprocess.run(["hack/cluster", "down", cluster], check=True)
    if ended.returncode:
        sys.exit(f"{scenario} failed")
    result: Json = json.loads(ended.stdout)
    print(f"{scenario}: {json.dumps(result.get('rows', result))}", file=sys.stderr)
    return result


def beside_baseline(scenario: str, davit: str, index: int) -> Json:
    """The two take turns to go first."""
    binaries = [("own", davit), ("baseline", program("DAVIT_BENCH_BASELINE"))]
    results = {name: run(scenario, binary) for name, binary in (reversed(binaries) if index % 2 else binaries)}
    own, baseline = results["own"], results["baseline"]
    for row in [row for row in own["rows"] if row.startswith(("CPU", "Peak memory"))]:
        own["rows"][f"{row}, over the baseline's"] = own["rows"][row] / baseline["rows"][row]
    return own | {"baseline": baseline}


def ytt(davit: str) -> Json:
    """The script already gives the median of five turns for each package, so it runs once."""
    real, speed = program("DAVIT_BENCH_YTT", "ytt"), program("DAVIT_BENCH_YTT_SPEED", "../shared/ytt/speed")
    table = subprocess.check_output([speed, shlex.join([davit, "ytt"]), shlex.quote(real)], text=True)
    *packages, mean = [line.split() for line in table.splitlines()]
    return {
        "rows": {"Rendering, against ytt": float(mean[-1])},
        "version": subprocess.check_output([real, "version"], text=True).strip(),
        "each_package": [float(words[-1].removesuffix("x")) for words in packages],
    }


def summary(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        # A kind of request that a run does not list was made no times.
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: summary([value.get(key, 0) for value in values]) for key in keys}
    samples = [sample for value in values for sample in (value if isinstance(value, list) else [value])]
    if isinstance(samples[0], str):
        return samples[0]
    median, low, high = (f"{round(pick(samples), 3):g}" for pick in (statistics.median, min, max))
    return median if len(samples) == 1 else f"{median} ({low} to {high}, of {len(samples)})"


def measure(scenario: str, davit: str) -> list[Json]:
    name = scenario.partition("=")[0]
    if scenario == "ytt":
        return [ytt(davit)]
    if name == "fleet" and os.environ.get("DAVIT_BENCH_BASELINE"):
        return [beside_baseline(scenario, davit, index) for index in range(RUNS)]
    return [run(scenario, davit) for _ in range(RUNS if name in REPEATED else 1)]


if __name__ == "__main__":
    # The cluster is then taken down, as after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for each in sys.argv[1:]:
        print(json.dumps({each: summary(measure(each, program("DAVIT_BIN")))}, indent=2), flush=True)
