"""A chart, installed by davit and by Helm."""

import os
import resource
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from audit import Audit, server_cpu_seconds, timed
from cluster import DIRECTORY, Json, collection, create_all, create_tenant, manifest, request, url, watch
from controller import Controller

CHART = Path(__file__).parent / "chart"
REPOSITORY = f"oci://{os.environ['REGISTRY']}/charts"
AT_ONCE = 8
SINGLES = 5


def helm(*args: str) -> None:
    home = {f"HELM_{part}_HOME": str(DIRECTORY / "helm" / part) for part in ("CACHE", "CONFIG", "DATA")}
    ended = subprocess.run(["helm", *args], env=os.environ | home, capture_output=True, text=True, check=False)
    if ended.returncode:
        raise SystemExit(f"helm {args[0]}: {ended.stderr}")


def publish(version: str) -> str:
    helm("package", str(CHART), "--version", version, "--destination", str(DIRECTORY))
    helm("push", str(DIRECTORY / f"web-{version}.tgz"), REPOSITORY, "--plain-http")
    return version


class Releases:
    """Places for one version of the chart, ten to a namespace. Either tool acts as the namespace's installer."""

    def __init__(self, count: int, version: str) -> None:
        self.name, self.version, self.tokens = f"chart-{secrets.token_hex(3)}", version, {}
        self.places = [(f"{self.name}-{index // 10}", f"web-{index}") for index in range(count)]
        for namespace, _ in self.places[::10]:
            create_tenant(namespace)
            account = url(manifest("ServiceAccount", namespace, "installer"))
            self.tokens[namespace] = request("POST", f"{account}/token", {"spec": {}})["status"]["token"]

    def by_helm(self) -> None:
        def install(namespace: str, name: str) -> None:
            place = ["--namespace", namespace, "--kube-token", self.tokens[namespace]]
            source = [f"{REPOSITORY}/web", "--version", self.version, "--plain-http"]
            helm("install", name, *source, *place, "--set", f"config.title={name}", "--wait")

        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(install, *zip(*self.places)))

    def by_davit(self) -> None:
        def install(namespace: str, name: str) -> Json:
            source = {"repository": REPOSITORY, "name": "web", "versionSelection": {"constraints": self.version}}
            values = [{"inline": {"config": {"title": name}}}]
            spec = {"serviceAccountName": "installer", "chart": source, "values": values}
            item = manifest("PackageInstall", namespace, name, spec=spec)
            item["metadata"]["labels"] = {"fleet": self.name}
            return item

        create_all((install(*place) for place in self.places), AT_ONCE)
        pending = {name for _, name in self.places}
        for seen in watch(f"{collection('PackageInstall')}?labelSelector=fleet={self.name}"):
            state = seen.get("status", {}).get("friendlyDescription", "")
            if state.startswith("Reconcile failed"):
                raise SystemExit(f"{url(seen)}: {seen['status']}")
            if state == "Reconcile succeeded":
                pending.discard(seen["metadata"]["name"])
            if not pending:
                return

    def check(self) -> None:
        for namespace, name in self.places:
            live = request("GET", url(manifest("Deployment", namespace, name)))
            if not live.get("status", {}).get("observedGeneration"):
                raise SystemExit(f"the release {name} was reported before its Deployment was ready")


def one(index: int) -> tuple[float, float]:
    """The version is new, so neither has it in a cache. They take turns to go first."""
    version = publish(f"1.0.{index}")
    ours, theirs = Releases(1, version), Releases(1, version)
    if index % 2:
        helms, davits = timed(theirs.by_helm), timed(ours.by_davit)
    else:
        davits, helms = timed(ours.by_davit), timed(theirs.by_helm)
    ours.check()
    theirs.check()
    return davits, helms


def helms_cost(releases: Releases) -> Json:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    audit, own, server, count = Audit(), cpu(), server_cpu_seconds(), len(releases.places)
    return {
        "seconds": timed(releases.by_helm),
        "cpu_ms_each": round((cpu() - own) * 1000 / count, 1),
        "server_cpu_ms_each": round((server_cpu_seconds() - server) * 1000 / count, 1),
        "api_requests_each": round(len(audit.requests()) / count, 1),
    }


def chart(count: int = 50) -> Json:
    controller = Controller()
    # The first of each pays for discovery, which both keep.
    one(0)
    davits, helms = map(median, zip(*map(one, range(1, SINGLES + 1))))
    version = publish("2.0.0")
    ours, theirs = Releases(count, version), Releases(count, version)
    by_helm = helms_cost(theirs)
    with controller.cost(count) as by_davit:
        ours.by_davit()
    ours.check()
    theirs.check()
    rows = {
        "One chart install, over helm install --wait": davits / helms,
        f"{count} installs of one chart, over {count} helm installs": by_davit["seconds"] / by_helm["seconds"],
    }
    return {"rows": rows, "one_seconds": {"davit": davits, "helm": helms}, "davit": by_davit, "helm": by_helm}
