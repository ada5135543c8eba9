"""What hack/bench measures. Each run of a scenario gets a fresh cluster, and prints one JSON object."""

import json
import statistics
import sys
import time
from functools import partial

from audit import server_cpu_seconds, timed
from charts import chart
from cluster import Json, create, create_all, create_tenant, manifest, request, seconds_until, url
from controller import Controller
from fleet import ONE_OBJECT, Fleet, package, push_bundle
from holding import hold, one_by_one
from rollouts import clusters, rollout


def single(count: int = 7) -> Json:
    Controller()
    return {"median_seconds": one_by_one(Fleet(count))}


def idle(count: int = 10) -> Json:
    controller, fleet, period, rounds = Controller(), Fleet(count, syncPeriod="30s"), 31.5, 3
    fleet.install(fleet.installs)
    time.sleep(5)
    with controller.cost(count * rounds) as sync:
        time.sleep(period * rounds)
    repairs = []
    for site in (url(fleet.site(install)) for install in fleet.installs):
        request("DELETE", site)
        repairs.append(seconds_until(partial(request, "GET", site)))
    return {"sync": sync, "repair_median_seconds": statistics.median(repairs)}


def floor(fleet: Fleet) -> Json:
    """What the API server takes to create the fleet's objects directly."""
    copies = fleet.copies()
    # Kubernetes' controllers are still at work on what was deployed, and on the new namespaces.
    time.sleep(3 + len(fleet.installs) / 50)
    before = server_cpu_seconds()
    seconds = timed(lambda: create_all(copies))
    return {"objects": len(copies), "seconds": seconds, "server_cpu_seconds": server_cpu_seconds() - before}


def fleet(count: int = 100) -> Json:
    controller, fleet = Controller(), Fleet(count)
    with controller.cost(count) as install:
        fleet.install(fleet.installs)
    release = fleet.release("1.1.0")
    with controller.cost(count) as upgrade:
        create(release)
        fleet.await_version("1.1.0", fleet.installs)
    direct = floor(fleet)
    rows = {
        f"{count} installs, over the floor": install["seconds"] / direct["seconds"],
        f"{count} upgrades, over the floor": upgrade["seconds"] / direct["seconds"],
        "API requests for each install": install["api_requests_each"],
        "CPU for each install, ms": install["cpu_ms_each"],
        f"Peak memory at {count}, MiB": upgrade["peak_mib"],
    }
    return {"rows": rows, "floor": direct, "install": install, "upgrade": upgrade}


def burst(count: int = 500) -> Json:
    Controller()
    crowd, other = Fleet(count, to_a_namespace=count), Fleet(3)
    create_all(crowd.installs)
    seconds = one_by_one(other)
    return {
        "other_namespace_seconds": seconds,
        "rest_of_burst_seconds": timed(lambda: crowd.await_version("1.0.0", crowd.installs)),
    }


def strangers(count: int = 20_000) -> Json:
    controller, fleet = Controller(), Fleet(10)
    fleet.install(fleet.installs)
    before = controller.mib()
    create_all(manifest("Secret", "default", f"other-{index}", stringData={"a": "x" * 1000}) for index in range(count))
    after = controller.mib()
    controller.stop()
    restarted = Controller()
    time.sleep(5)
    return {"mib_before": before, "mib_after": after, "peak_mib_after_restart": restarted.mib("VmHWM")}


def large(count: int = 5000) -> Json:
    loop = f'#@ for i in range({count - 1}):\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: #@ "m" + str(i)\n#@ end\n'
    controller, fleet = Controller(), Fleet(1, ONE_OBJECT + loop)
    with controller.cost(count) as install:
        fleet.install(fleet.installs)
    direct = floor(fleet)
    request("DELETE", site := url(fleet.site(fleet.installs[0])))
    repair = seconds_until(lambda: request("GET", site))
    request("DELETE", resource := url(fleet.installs[0]))
    return {
        "rows": {f"One App of {count:,} objects, over the floor": install["seconds"] / direct["seconds"]},
        "floor": direct,
        "install": install,
        "repair_seconds": repair,
        "delete_seconds": seconds_until(lambda: not request("GET", resource)),
    }


def repository(count: int = 1000) -> Json:
    controller, image = Controller(), f"registry.invalid/web@sha256:{'0' * 64}"
    for namespace in ("direct", "synced"):
        create_tenant(namespace)
    packages = [package("direct", f"p{index // 10}.example.com", f"1.0.{index % 10}", image) for index in range(count)]
    bundle = push_bundle({f"packages/{each['metadata']['name']}.yml": json.dumps(each) for each in packages})
    direct = timed(lambda: create_all(packages))
    spec = {"fetch": {"imgpkgBundle": {"image": bundle}}, "syncPeriod": "30s"}
    resource = url(create(manifest("PackageRepository", "synced", "catalog", spec=spec)))

    def syncs() -> int:
        return int(request("GET", resource).get("status", {}).get("consecutiveReconcileSuccesses", 0))

    first = seconds_until(syncs)
    # A second sync can follow the first at once.
    time.sleep(5)
    so_far = syncs()
    with controller.cost(1) as unchanged:
        seconds_until(lambda: syncs() > so_far)
    return {"direct_seconds": direct, "sync_seconds": first, "unchanged_requests": unchanged["api_requests_each"]}


def failover(count: int = 3) -> Json:
    leader, result = Controller("--leader-elect"), {}
    for name, cleanly in (("clean_stop_seconds", True), ("crash_seconds", False)):
        times = []
        for _ in range(count):
            standby = Controller("--leader-elect")
            standby.await_line("standing by")
            times.append(round(timed(partial(leader.stop, cleanly)) + standby.await_line("leading"), 2))
            leader = standby
        result[name] = max(times)
    return result


ALL = (single, idle, fleet, hold, burst, strangers, large, chart, repository, failover, rollout, clusters)
SCENARIOS = {each.__name__: each for each in ALL}

if __name__ == "__main__":
    name, _, count = sys.argv[1].partition("=")
    if name not in SCENARIOS:
        sys.exit(f"{name} is not one of {', '.join(SCENARIOS)}")
    if count and not (count.isdecimal() and int(count)):
        sys.exit(f"the count must be a number above 0, not {count}")
    print(json.dumps(SCENARIOS[name](int(count)) if count else SCENARIOS[name]()))
