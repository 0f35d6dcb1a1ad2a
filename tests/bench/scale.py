"""Many workers with few open files allowed, as on macOS."""

from argparse import Namespace
from functools import partial

import tools
from measure import TIME_HEADINGS, Contender, expect_count, print_table, race, run

NEEDS_GCLOUD = True


def pods(options: Namespace) -> list[int]:
    return options.scale_workers


def _limited(command: str) -> list[str]:
    return ["prlimit", "--nofile=256:", *tools.tpu_config(command)]


def measure(options: Namespace, pod: int) -> None:
    workers = options.scale_workers[pod]
    first = Contender("tpu-config, first run", partial(run, _limited("true")))
    first.time_once()
    expect_count("tpu-config", run(_limited("hostname")), f"{tools.TPU}-w-", workers)
    tools.open_masters()
    repeat = Contender("tpu-config, repeat run", partial(run, _limited("true")))
    floor = Contender("floor: bare ssh over masters", partial(run, *tools.floor("true")))
    race([repeat, floor], options.rounds)
    print_table(
        f"`true` on {workers} workers under ulimit -Sn 256",
        [*TIME_HEADINGS, "ms a worker", "this / floor"],
        [
            [*c.cells, f"{1000 * c.median / workers:.2f}", f"{c.median / floor.median:.2f}"]
            for c in (first, repeat, floor)
        ],
    )
