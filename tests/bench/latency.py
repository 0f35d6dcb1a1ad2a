"""The command `true` on every worker: what each tool costs by itself."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tools
from measure import TIME_HEADINGS, Contender, expect_count, print_table, race, run

NEEDS_GCLOUD = True

# accelerate exits 0 whatever happens, so each tool first shows that it reaches every worker.
# The sum keeps a tool that only echoes the command from passing.
_PROOF = "echo reached-$((40 + 2))"


def pods(options: Namespace) -> list[int]:
    return options.workers


def _prove(name: str, *commands: list[str]) -> None:
    expect_count(name, run(*commands), "reached-42", len(tools.hosts()))


def _contender(name: str, tool: Callable[[str], list[str]], quick: bool = False) -> Contender:
    _prove(name, tool(_PROOF))
    return Contender(name, partial(run, tool("true")), quick)


def _baseline(binary: Path) -> Contender:
    words = [*tools.baseline(binary), *tools.TARGET, "--command"]
    return _contender("baseline, repeat run", lambda command: [*words, command], quick=True)


def measure(options: Namespace, pod: int) -> None:
    tools.open_masters()
    _prove("floor", *tools.floor(_PROOF))
    floor = Contender("floor: bare ssh over masters", partial(run, *tools.floor("true")), quick=True)
    gcloud = _contender("gcloud", tools.gcloud)
    # A round's first run leaves open the connections that its repeat runs use.
    first = Contender("tpu-config, first run", partial(run, tools.tpu_config("true")), prepare=tools.disconnect)
    repeat = _contender("tpu-config, repeat run", tools.tpu_config, quick=True)
    baselines = [_baseline(options.baseline)] if options.baseline else []
    contenders = [first, repeat, *baselines, gcloud, _contender("accelerate", tools.accelerate)]
    for tool in (tools.pdsh, tools.clush, tools.pssh):
        contenders.append(_contender(tool.__name__, partial(tool, masters=False)))
        contenders.append(_contender(f"{tool.__name__} over masters", partial(tool, masters=True), quick=True))
    contenders.append(floor)

    race(contenders, options.rounds)
    print_table(
        f"`true` on {options.workers[pod]} workers",
        [*TIME_HEADINGS, "gcloud / this", "this / floor"],
        [[*c.cells, f"{gcloud.median / c.median:.2f}", f"{c.median / floor.median:.2f}"] for c in contenders],
    )
    print(f"  a first run takes {first.median / gcloud.median:.2f} times as long as gcloud")
    for baseline in baselines:
        print(f"  a repeat run takes {repeat.median / baseline.median:.2f} times as long as the baseline's")
