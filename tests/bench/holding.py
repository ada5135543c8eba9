"""A large fleet at rest, through a restart, and in shards."""

import re
import time
from functools import partial
from statistics import median

import shards
from audit import Audit, by_kind, timed
from cluster import Json
from controller import Controller
from fleet import Fleet
from settings import REST_SECONDS, RUNS

# The least that a restarted controller syncs in a second.
SWEEP_RATE = 50


def one_by_one(fleet: Fleet) -> float:
    return median(timed(partial(fleet.install, [install])) for install in fleet.installs)


def await_first_syncs(controller: Controller, fleet: Fleet, expected_at: float) -> None:
    """A scrape is large, so they come often only once the end is near."""
    series = re.compile(rf'^kappctrl_app_reconcile_success_total\{{.*namespace="{fleet.name}-.*\}} [1-9]', re.MULTILINE)
    controller.rest(expected_at - time.monotonic())
    while len(series.findall(controller.metrics())) < len(fleet.installs):
        if time.monotonic() > expected_at + 900:
            raise SystemExit("some installs never synced after the restart")
        time.sleep(3)
    # What a sync writes last comes after it is counted.
    time.sleep(3)


def hold(count: int = 10_000) -> Json:
    before = shards.before_the_fleet()
    controller, fleet = Controller(), Fleet(count, to_a_namespace=100)
    shards.divide(fleet)
    with controller.cost(count) as install:
        fleet.install(fleet.installs)
    with controller.cost(count) as rest:
        controller.rest(REST_SECONDS)
    filled_mib = controller.mib()
    idle = [one_by_one(Fleet(3)) for _ in range(RUNS)]
    newcomers = [Fleet(3) for _ in range(RUNS)]
    controller.stop()

    audit, start = Audit(), time.monotonic()
    controller, sweep, meanwhile = Controller(), count / SWEEP_RATE, []
    ready = time.monotonic()
    with controller.cost(count, fleet.name) as restart:
        for index, newcomer in enumerate(newcomers):
            controller.rest(ready + sweep * (index + 0.5) / RUNS - time.monotonic())
            meanwhile.append(one_by_one(newcomer))
        await_first_syncs(controller, fleet, ready + sweep)
    new = tuple(newcomer.name for newcomer in newcomers)
    requests = [each for each in audit.requests() if not each["namespace"].startswith(new)]
    restart.update(api_requests_each=round(len(requests) / count, 2), requests_each=by_kind(requests, count))
    restarted_mib = controller.mib()
    controller.stop()
    shard_rows, shard_mib = shards.with_the_fleet(before)
    rows = {
        f"Memory holding {count:,} installs, MiB": max(filled_mib, restarted_mib),
        f"After a restart with {count:,}: requests for each install": restart["api_requests_each"],
        "One new install meanwhile, over its time when idle": [busy / calm for busy, calm in zip(meanwhile, idle)],
    }
    return {
        "rows": rows | shard_rows,
        "install": install,
        "at_rest": rest | {"mib": filled_mib, "one_more_seconds": idle},
        "start_seconds": round(ready - start, 1),
        "after_restart": restart | {"mib": restarted_mib, "one_more_seconds": meanwhile},
        "shards_mib": shard_mib,
    }
