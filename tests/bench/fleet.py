"""A package in the registry, and many installs of it."""

import json
import os
import secrets
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from cluster import GLOBAL, Json, collection, create, create_all, create_tenant, manifest, request, url, watch

BUNDLE = Path(__file__).parent / "bundle"
TEN_OBJECTS = (BUNDLE / "config/objects.yml").read_text()
ONE_OBJECT = """#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: #@ {"name": data.values.name + "-site"}
data: #@ {"release": data.values.release}
"""


def push_bundle(files: dict[str, str]) -> str:
    """Returns its reference by digest."""
    tag = f"{os.environ['REGISTRY']}/bench:{secrets.token_hex(4)}"
    image = {"image": f"registry.invalid/web@sha256:{'0' * 64}", "annotations": {"kbld.carvel.dev/id": "web"}}
    lock = {"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": [image]}
    with tempfile.TemporaryDirectory() as scratch:
        root, layer = Path(scratch, "root"), Path(scratch, "layer.tar")
        for name, text in (files | {".imgpkg/images.yml": json.dumps(lock)}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        with tarfile.open(layer, "w") as archive:
            archive.add(root, ".")
        crane("append", "--new_layer", str(layer), "--new_tag", tag)
    return crane("mutate", tag, "--label", "dev.carvel.imgpkg.bundle=true")


def crane(*args: str) -> str:
    return subprocess.run(["crane", *args], check=True, capture_output=True, text=True).stdout.strip()


def package(namespace: str, ref_name: str, version: str, bundle: str) -> Json:
    steps = [{"ytt": {"paths": ["config"]}}, {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}}]
    app = {"fetch": [{"imgpkgBundle": {"image": bundle}}], "template": steps, "deploy": [{"kapp": {}}]}
    spec = {"refName": ref_name, "version": version, "template": {"spec": app}}
    return manifest("Package", namespace, f"{ref_name}.{version}", spec=spec)


class Fleet:
    """Each install has a values Secret of its own, so no two share a render."""

    def __init__(self, count: int, objects: str = TEN_OBJECTS, to_a_namespace: int = 10, **spec: Any) -> None:
        self.name, self.objects = f"bench-{secrets.token_hex(3)}", objects
        places = [(f"{self.name}-{index // to_a_namespace}", f"web-{index}") for index in range(count)]
        for namespace, _ in places[::to_a_namespace]:
            create_tenant(namespace)
        values = ({"values.yml": json.dumps({"name": name, "features": ["a", "b"]})} for _, name in places)
        create_all(manifest("Secret", at, f"{name}-values", stringData=it) for (at, name), it in zip(places, values))
        self.installs = [self.install_manifest(namespace, name, spec) for namespace, name in places]
        create(self.release("1.0.0"))

    def install_manifest(self, namespace: str, name: str, spec: Json) -> Json:
        reference = {"refName": f"{self.name}.example.com", "versionSelection": {}}
        own = {"packageRef": reference, "values": [{"secretRef": {"name": f"{name}-values"}}]}
        install = manifest("PackageInstall", namespace, name, spec={"serviceAccountName": "installer"} | own | spec)
        install["metadata"]["labels"] = {"fleet": self.name}
        return install

    def release(self, version: str) -> Json:
        files = {
            f"config/{file.name}": file.read_text().replace(": RELEASE", f": {version}")
            for file in BUNDLE.rglob("*.yml")
        }
        bundle = push_bundle(files | {"config/objects.yml": self.objects})
        return package(GLOBAL, f"{self.name}.example.com", version, bundle)

    def install(self, installs: list[Json]) -> None:
        create_all(installs, 8)
        self.await_version("1.0.0", installs)

    def await_version(self, version: str, installs: list[Json]) -> None:
        pending = {install["metadata"]["name"] for install in installs}
        for seen in watch(f"{collection('PackageInstall')}?labelSelector=fleet={self.name}"):
            status = seen.get("status", {})
            if (status.get("runningVersion"), status.get("friendlyDescription")) == (version, "Reconcile succeeded"):
                pending.discard(seen["metadata"]["name"])
            if not pending:
                break
        if request("GET", url(self.site(installs[-1])))["data"]["release"] != version:
            raise SystemExit("an install reported a version that it does not run")

    def site(self, install: Json) -> Json:
        return manifest("ConfigMap", install["metadata"]["namespace"], install["metadata"]["name"] + "-site")

    def copies(self) -> list[Json]:
        """The deployed objects, as manifests for fresh namespaces."""
        copies = []
        for namespace in {install["metadata"]["namespace"] for install in self.installs}:
            create(manifest("Namespace", "", f"{namespace}-copy"))
            for kind in ("ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "Service", "Deployment"):
                for live in request("GET", collection(kind, namespace) + "?labelSelector=tier=web")["items"]:
                    content = {key: value for key, value in live.items() if key not in ("metadata", "status")}
                    copies.append(manifest(kind, f"{namespace}-copy", live["metadata"]["name"], **content))
        return copies
