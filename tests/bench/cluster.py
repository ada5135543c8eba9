"""The throwaway cluster that hack/bench starts, as its administrator."""

import http.client
import json
import os
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]
DIRECTORY = Path(os.environ["DAVIT_TEST_CLUSTER"])
GLOBAL = "kapp-controller-packaging-global"
RBAC = "rbac.authorization.k8s.io/v1"
VERSIONS = {
    "App": "kappctrl.k14s.io/v1alpha1",
    "Package": "data.packaging.carvel.dev/v1alpha1",
    "PackageInstall": "packaging.carvel.dev/v1alpha1",
    "PackageRepository": "packaging.carvel.dev/v1alpha1",
    "InstallSet": "davit.dev/v1alpha1",
    "ClusterRoleBinding": RBAC,
    "Deployment": "apps/v1",
    "Role": RBAC,
    "RoleBinding": RBAC,
}

_config = json.loads(subprocess.check_output(["kubectl", "config", "view", "--raw", "-o", "json"]))
_address = _config["clusters"][0]["cluster"]["server"].removeprefix("https://")
_token = {"Authorization": "Bearer " + _config["users"][0]["user"]["token"]}
_tls = ssl.create_default_context(cafile=DIRECTORY / "ca.crt")
# The throwaway CA lacks extensions that newer Pythons demand.
_tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
_thread = threading.local()


def manifest(kind: str, namespace: str, name: str, **fields: Any) -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def collection(kind: str, namespace: str = "") -> str:
    root = f"/apis/{VERSIONS[kind]}" if kind in VERSIONS else "/api/v1"
    plural = kind.lower().removesuffix("y") + ("ies" if kind.endswith("y") else "s")
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def url(item: Json) -> str:
    return f"{collection(item['kind'], item['metadata']['namespace'])}/{item['metadata']['name']}"


def request(method: str, path: str, body: Json | None = None) -> Json:
    """An empty result stands for 404."""
    if time.monotonic() > getattr(_thread, "stale_at", 0):
        _thread.connection = http.client.HTTPSConnection(_address, context=_tls)
    media = "application/merge-patch+json" if method == "PATCH" else "application/json"
    _thread.connection.request(method, path, body and json.dumps(body), _token | {"Content-Type": media})
    reply = _thread.connection.getresponse()
    answer: Json = json.load(reply)
    # The server closes a connection that has been idle for 90 seconds.
    _thread.stale_at = time.monotonic() + 60
    if reply.status >= 400 and (reply.status, method) != (404, "GET"):
        raise SystemExit(f"{method} {path}: {answer['message']}")
    return answer if reply.status < 400 else {}


def create(item: Json) -> Json:
    return request("POST", collection(item["kind"], item["metadata"]["namespace"]), item)


def create_all(items: Iterable[Json], at_once: int = 16) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(create, items))


def watch(path: str) -> Iterator[Json]:
    """What is there, and then each change. It starts over when the server ends it."""
    while True:
        connection = http.client.HTTPSConnection(_address, context=_tls, timeout=900)
        connection.request("GET", path + "&watch=true", headers=_token)
        yield from (event["object"] for event in map(json.loads, connection.getresponse()) if event["type"] != "ERROR")


def seconds_until(holds: Callable[[], object]) -> float:
    start = time.monotonic()
    while not holds():
        if time.monotonic() - start > 900:
            raise SystemExit("gave up waiting")
        time.sleep(max(0.01, (time.monotonic() - start) / 100))
    return round(time.monotonic() - start, 3)


def create_tenant(namespace: str) -> None:
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "installer"}]
    create(manifest("Namespace", "", namespace))
    create(manifest("ServiceAccount", namespace, "installer"))
    create(manifest("RoleBinding", namespace, "installer", roleRef=role, subjects=subjects))
