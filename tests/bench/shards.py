"""Memory for installs in one of four shards, over that in one controller."""

import time

from cluster import Json, seconds_until
from controller import Controller
from fleet import Fleet

SHARDS = "abcd"


def install(count: int) -> None:
    controller, fleet = Controller(), Fleet(count, to_a_namespace=100)
    for index, each in enumerate(fleet.installs):
        each["metadata"]["labels"]["shard"] = SHARDS[index % len(SHARDS)]
    fleet.install(fleet.installs)
    controller.stop()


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


def shards(count: int = 1500) -> Json:
    """The second row leaves out what the first install costs in any process: above all, the code that it runs."""
    few, selector = len(SHARDS), f"--shard-selector=shard={SHARDS[0]}"
    empty = holding(0)
    install(few)
    with_a_few = holding(few)
    install(count)
    one, shard = holding(few + count), holding((few + count + few - 1) // few, selector)
    mib = {"empty": empty, "with_a_few": with_a_few, "one_controller": one, "one_shard": shard}
    return {
        "rows": {
            "One of four shards' memory for installs, over one controller's": (shard - empty) / (one - empty),
            "The same, beyond the first few installs": (shard - with_a_few) / (one - with_a_few),
        },
        "mib": mib,
    }
