"""What hack/bench measures. Each scenario gets a fresh cluster, and prints one JSON object."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from cluster import Json, create, create_all, create_tenant, manifest, request, seconds_until, url
from controller import Controller
from fleet import ONE_OBJECT, Fleet, package, push_bundle
from rollouts import clusters, rollout


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return round(time.monotonic() - start, 3)


def one_by_one(fleet: Fleet) -> float:
    return statistics.median(timed(partial(fleet.install, [install])) for install in fleet.installs)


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


def fleet(count: int = 100) -> Json:
    controller, fleet = Controller(), Fleet(count)
    with controller.cost(count) as install:
        fleet.install(fleet.installs)
    release = fleet.release("1.1.0")
    with controller.cost(count) as upgrade:
        create(release)
        fleet.await_version("1.1.0", fleet.installs)
    copies = fleet.copies()
    time.sleep(5)
    floor = timed(lambda: create_all(copies))
    for phase in (install, upgrade):
        phase["over_floor"] = round(phase["seconds"] / floor, 1)
    return {"objects": len(copies), "floor_seconds": floor, "install": install, "upgrade": upgrade}


def hold(count: int = 10_000) -> Json:
    controller, fleet = Controller(), Fleet(count, to_a_namespace=100)
    with controller.cost(count) as install:
        fleet.install(fleet.installs)
    with controller.cost(count) as period:
        controller.rest(600)
    result = {"install": install, "one_period": period, "mib": controller.mib()}
    result["one_more_seconds"] = one_by_one(Fleet(3))
    controller.stop()
    newcomers, controller, sweep = Fleet(3), Controller(), count / 50
    with controller.cost(count, fleet.name) as restart:
        controller.rest(sweep / 4)
        restart["one_more_seconds"] = one_by_one(newcomers)
        controller.rest(sweep * 3 / 4 + 10)
    return result | {"after_restart": restart}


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
    request("DELETE", site := url(fleet.site(fleet.installs[0])))
    repair = seconds_until(lambda: request("GET", site))
    request("DELETE", resource := url(fleet.installs[0]))
    return {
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


ALL = (single, idle, fleet, hold, burst, strangers, large, repository, failover, rollout, clusters)
SCENARIOS = {each.__name__: each for each in ALL}

if __name__ == "__main__":
    name, _, count = sys.argv[1].partition("=")
    if name not in SCENARIOS:
        sys.exit(f"{name} is not one of {', '.join(SCENARIOS)}")
    if count and not (count.isdecimal() and int(count)):
        sys.exit(f"the count must be a number above 0, not {count}")
    print(json.dumps({sys.argv[1]: SCENARIOS[name](int(count)) if count else SCENARIOS[name]()}))
