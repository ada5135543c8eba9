"""The scenarios of an InstallSet."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import Json, collection, create, create_all, create_tenant, manifest, request, seconds_until, url, watch
from controller import Controller
from fleet import Fleet


def install_set(fleet: Fleet, kind: str, **spec: object) -> Json:
    """In a namespace of the fleet's name, which must exist."""
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "davit-install-set"}
    subjects = [{"kind": "ServiceAccount", "name": "installer", "namespace": fleet.name}]
    create(manifest("ClusterRoleBinding", "", fleet.name, roleRef=role, subjects=subjects))
    install = {
        "serviceAccountName": "installer",
        "packageRef": {"refName": f"{fleet.name}.example.com", "versionSelection": {}},
        "values": [{"inline": {"name": "$(target.name)", "features": ["a", "b"]}}],
    }
    template = {"metadata": {"labels": {"fleet": fleet.name}}, "spec": install}
    targets = [{kind: {"selector": {"matchLabels": {"fleet": fleet.name}}}}]
    own = {"serviceAccountName": "installer", "targets": targets, "template": template}
    return create(manifest("InstallSet", fleet.name, "web", spec=own | spec))


def await_installs(fleet: Fleet, version: str, count: int) -> None:
    done = set()
    for seen in watch(f"{collection('PackageInstall')}?labelSelector=fleet={fleet.name}"):
        status = seen.get("status", {})
        if (status.get("runningVersion"), status.get("friendlyDescription")) == (version, "Reconcile succeeded"):
            done.add(url(seen))
        if len(done) == count:
            return


def await_set(resource: Json, version: str, count: int) -> None:
    def is_complete() -> bool:
        status = request("GET", url(resource)).get("status", {})
        return (status.get("rollout", {}).get("completed", {}).get("version"), status.get("ready")) == (version, count)

    seconds_until(is_complete)


def rollout(count: int = 1000) -> Json:
    controller, fleet = Controller(), Fleet(0)
    names = [f"{fleet.name}-{index}" for index in range(count)]

    def add(index: int) -> None:
        create_tenant(names[index])
        ring = "0" if index < count / 20 else "1" if index < count / 4 else "2"
        labels = {"fleet": fleet.name, "ring": ring}
        request("PATCH", f"/api/v1/namespaces/{names[index]}", {"metadata": {"labels": labels}})

    def pin(namespace: str) -> None:
        spec = {"packageRef": {"versionSelection": {"constraints": "1.2.0"}}}
        request("PATCH", url(manifest("PackageInstall", namespace, "web")), {"spec": spec})

    create_tenant(fleet.name)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(add, range(count)))
    stages = [{"name": f"ring-{ring}", "selector": {"matchLabels": {"ring": ring}}} for ring in "012"]
    resource = install_set(fleet, "namespaces", stages=stages)
    await_set(resource, "1.0.0", count)

    release = fleet.release("1.1.0")
    with controller.cost(count) as staged:
        create(release)
        await_installs(fleet, "1.1.0", count)
        await_set(resource, "1.1.0", count)
    status_bytes = len(json.dumps(request("GET", url(resource))["status"]))
    time.sleep(3)
    with controller.cost(1) as idle:
        time.sleep(15)

    request("DELETE", url(resource), {"propagationPolicy": "Orphan"})
    seconds_until(lambda: not request("GET", url(resource)))
    create(fleet.release("1.2.0"))
    time.sleep(3)
    with controller.cost(count) as direct, ThreadPoolExecutor(16) as pool:
        list(pool.map(pin, names))
        await_installs(fleet, "1.2.0", count)
    return {
        "staged": staged,
        "direct": direct,
        "over_direct": round(staged["seconds"] / direct["seconds"], 2),
        "status_bytes": status_bytes,
        "idle_requests": idle["api_requests_each"],
    }


def open_watches() -> int:
    metrics = subprocess.check_output(["kubectl", "get", "--raw", "/metrics"], text=True)
    counts = re.findall(r'^apiserver_longrunning_requests\{.*verb="WATCH".*\} (\d+)$', metrics, re.MULTILINE)
    return sum(map(int, counts))


def clusters(count: int = 50) -> Json:
    """Each kubeconfig names another namespace of the one API server, so it gets its own connection and watches."""
    controller, fleet = Controller(), Fleet(0)
    config = json.loads(subprocess.check_output(["kubectl", "config", "view", "--raw", "--flatten", "-o", "json"]))

    def add(indexes: range) -> tuple[float, int]:
        create_all(manifest("Namespace", "", f"{fleet.name}-{index}") for index in indexes)
        for index in indexes:
            config["contexts"][0]["context"]["namespace"] = f"{fleet.name}-{index}"
            secret = manifest("Secret", fleet.name, f"cluster-{index}", stringData={"value": json.dumps(config)})
            secret["metadata"]["labels"] = {"fleet": fleet.name}
            create(secret)
        await_set(resource, "1.0.0", indexes.stop)
        time.sleep(10)
        return controller.mib(), open_watches()

    create_tenant(fleet.name)
    resource = install_set(fleet, "clusters")
    # The first few pay for the code and the caches that all share.
    before, after = add(range(5)), add(range(5, 5 + count))
    return {
        "kib_each": round((after[0] - before[0]) * 1024 / count),
        "watches_each": round((after[1] - before[1]) / count, 1),
        "mib": after[0],
    }
