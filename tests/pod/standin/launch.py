"""Runs COMMAND beside a stand-in TPU pod, in namespaces that have no network and end with it.

gcloud there reaches test-tpu in us-central1-a (with slices: test-tpu-0, ... of the queued resource
test-qr), and ssh reaches each address in $POD/hosts. The workers' homes are in $POD/workers.
gcloud can create and delete TPUs of any name in us-central1-a, us-central1-b and europe-west4-a; each
gets a free slice of the workers. $POD/bucket, which the workers see as /run/bucket, outlives them.
An ordinary user gets workers without root; with POD_SUDO=1 the pod starts through sudo and has it.
"""

import argparse
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from . import linux, names
from .client import INHERITED_VARIABLES
from .plan import Account, Link, Plan
from .privilege import Privilege, privilege
from .supervisor import Supervisor
from .worker import SSHD

_POD_FAILED = 125


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("pod", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("-n", dest="workers", type=int, default=4, help="workers in each slice (4)")
    add("-s", dest="slices", type=int, default=1, help="slices (1)")
    add("--absent", action="store_true", help="start with no TPU, and the workers off")
    add("--group", choices=("regional", "zonal"), help="make the workers the instance group test-mig, not a TPU")
    add("--link", nargs=2, type=float, metavar=("MS", "MBIT"), help="put the workers behind this round trip and rate")
    add("--share", type=Path, action="append", default=[], help="a path that all machines see, workers read-only")
    add("--folder", type=Path, help="an empty folder to use as $POD and keep; by default $POD is in memory")
    add("--caller", type=int, nargs=2, default=[os.getuid(), os.getgid()], help=argparse.SUPPRESS)
    add("command", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    if not (1 <= arguments.workers <= names.MAX_WORKERS and 1 <= arguments.slices <= names.MAX_SLICES):
        parser.error(f"a pod has 1 to {names.MAX_SLICES} slices of 1 to {names.MAX_WORKERS} workers")
    if arguments.group and arguments.slices > 1:
        parser.error("an instance group is one slice")
    if not os.path.exists(SSHD):
        parser.error(f"{SSHD} is missing; install openssh-server")
    return arguments


def _restart_through_sudo() -> NoReturn:
    variables = [f"{name}={os.environ[name]}" for name in INHERITED_VARIABLES if name in os.environ]
    pod = [sys.executable, sys.argv[0], "--caller", str(os.getuid()), str(os.getgid()), *sys.argv[1:]]
    os.execvp("sudo", ["sudo", "--prompt=The stand-in pod needs root. Password for %p: ", "env", *variables, *pod])


def _enter_user_namespace(caller: Account) -> None:
    """The caller stays who they are, and has every capability until the next exec."""
    linux.unshare(linux.CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{caller.uid} {caller.uid} 1")
    Path("/proc/self/gid_map").write_text(f"{caller.gid} {caller.gid} 1")


def _supervise(plan: Plan, command: list[str]) -> NoReturn:
    """When this process ends, the kernel kills and unmounts everything in the pod."""
    status = _POD_FAILED
    try:
        linux.die_with_parent()
        linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWNET)
        os.umask(0o022)
        status = Supervisor(plan).run(command)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def main() -> int:
    arguments = _parse_arguments()
    if privilege() is Privilege.SUDO:
        _restart_through_sudo()
    plan = Plan(
        places=names.places(arguments.workers, arguments.slices),
        folder=arguments.folder.resolve() if arguments.folder else Path("/run/pod"),
        shares=[share.resolve() for share in arguments.share],
        caller=Account(*arguments.caller),
        has_root=privilege() is Privilege.ROOT,
        has_tpu=not arguments.absent,
        link=Link(*arguments.link) if arguments.link else None,
        group=arguments.group,
    )
    if not plan.has_root:
        _enter_user_namespace(plan.caller)
    # Ctrl-C is for the command, which shares our terminal.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    linux.unshare(linux.CLONE_NEWPID)
    if os.fork() == 0:
        _supervise(plan, arguments.command)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    return status if status >= 0 else _POD_FAILED
