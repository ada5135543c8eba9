"""Memory for installs in one of four shards, over that in one controller."""

import time

from cluster import Json, collection, request, seconds_until
from controller import Controller
from fleet import Fleet

SHARDS = "abcd"


def divide(fleet: Fleet) -> None:
    for index, each in enumerate(fleet.installs):
        each["metadata"]["labels"]["shard"] = SHARDS[index % len(SHARDS)]


def holding(apps: int, *flags: str) -> float:
    """The MiB of a new controller, once it has synced that many Apps and has been scraped."""
    controller = Controller(*flags)

    def synced() -> bool:
        time.sleep(2)
        series = 'davit_runs_total{kind="App",operation="sync",result="success"} '
        lines = controller.metrics().splitlines()
        return sum(int(line.removeprefix(series)) for line in lines if line.startswith(series)) >= apps

    seconds_until(synced)
    # A thread that has had no work for ten seconds ends.
    controller.rest(11 if apps else 0)
    mib = controller.mib()
    controller.stop()
    return mib


def before_the_fleet() -> Json:
    """What any process takes: with no install, and with one in each shard, for which it has run most of its code."""
    empty, controller, few = holding(0), Controller(), Fleet(len(SHARDS))
    divide(few)
    few.install(few.installs)
    controller.stop()
    return {"empty": empty, "with_a_few": holding(len(SHARDS))}


def with_the_fleet(before: Json) -> tuple[Json, Json]:
    """Returns the rows, and the MiB behind them."""
    selector = f"shard={SHARDS[0]}"
    every, own = (
        len(request("GET", f"{collection('PackageInstall')}?labelSelector={it}")["items"]) for it in ("", selector)
    )
    one, shard = holding(every), holding(own, f"--shard-selector={selector}")
    rows = {
        "One of four shards' memory for installs, over one controller's": (shard - before["empty"])
        / (one - before["empty"]),
        "The same, beyond the first few installs": (shard - before["with_a_few"]) / (one - before["with_a_few"]),
    }
    return rows, before | {"one_controller": one, "one_shard": shard}
