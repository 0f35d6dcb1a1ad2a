"""One command on every VM of an instance group, against what people do without us."""

from argparse import Namespace

import tools
from measure import TIME_HEADINGS, Contender, expect_count, print_table, race, run

NEEDS_GCLOUD = True
POD_OPTIONS = ["--group", "regional"]

_VMS = 32
_GROUP, _REGION = "test-mig", "us-central1"
# The sum keeps a tool that only echoes the command from passing.
_PROOF = "echo reached-$((40 + 2))"
_TPU_CONFIG = ["tpu-config", "--instance_group", _GROUP, "--region", _REGION, "--command", _PROOF]
_XARGS = [
    "bash",
    "-o",
    "pipefail",
    "-c",
    f"gcloud compute instance-groups managed list-instances {_GROUP} --region {_REGION} --format 'value(name)' |"
    f" xargs -P {_VMS} -I VM gcloud compute ssh VM --zone {tools.ZONE} --command '{_PROOF}'",
]


def pods(options: Namespace) -> list[int]:
    return [_VMS]


def _contender(name: str, argv: list[str], **options: object) -> Contender:
    return Contender(name, lambda: expect_count(name, run(argv), "reached-42", _VMS), **options)


def measure(options: Namespace, pod: int) -> None:
    run(_TPU_CONFIG)  # So that neither has to learn the host keys on the clock.
    first = _contender("tpu-config, first run", _TPU_CONFIG, prepare=tools.disconnect)
    repeat = _contender("tpu-config, repeat run", _TPU_CONFIG, quick=True)
    xargs = _contender(f"xargs -P {_VMS} gcloud compute ssh", _XARGS)
    contenders = [first, repeat, xargs]
    race(contenders, options.rounds)
    print_table(
        f"one command on a group of {_VMS} VMs",
        [*TIME_HEADINGS, "xargs / this"],
        [[*c.cells, f"{xargs.median / c.median:.2f}"] for c in contenders],
    )
