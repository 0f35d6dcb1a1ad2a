"""Loads the real gcloud once, and forks it for each call: loading is nine tenths of a call's CPU.

It runs on the pod's client under gcloud's own Python, given its socket, gcloud's folder and the groups to load.
gcloud_client.py is the other end. Each fork gets its caller's arguments, variables, folder and
three streams, and reads gcloud's configuration anew.
"""

import atexit
import fcntl
import gc
import importlib
import marshal
import os
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

_MOST_BYTES = 1 << 20


def load(root: str, groups: list[str]) -> Any:
    sys.path[:0] = [f"{root}/lib/third_party", f"{root}/lib"]
    cli = importlib.import_module("googlecloudsdk.gcloud_main").CreateCLI([])
    for group in groups:
        for verb in ("create", "delete", "describe", "list", "ssh"):
            cli.top_element.LoadSubElementByPath(["compute", "tpus", group, verb])
    for api in ("tpu.v2.tpu_v2", "compute.v1.compute_v1"):
        importlib.import_module(f"googlecloudsdk.generated_clients.apis.{api}_client")
    for module in ("credentials.transports", "requests", "resource.json_printer"):
        importlib.import_module(f"googlecloudsdk.core.{module}")
    return cli


def answer(cli: Any, caller: socket.socket) -> NoReturn:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    message, streams, _, _ = socket.recv_fds(caller, _MOST_BYTES, 3)
    arguments, variables, folder = marshal.loads(message)
    # The caller sends nothing more, so this is its death, which must be ours and our ssh's too.
    signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(caller, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
    caller.send(b"+")
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    sys.modules["googlecloudsdk.core.configurations.named_configs"].ActivePropertiesFile.Invalidate()
    status = 0
    try:
        sys.modules["googlecloudsdk.gcloud_main"].main(cli)
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    caller.send(bytes([status]))
    os._exit(0)


def main() -> None:
    path, root, *groups, script = sys.argv[1:]
    sys.argv = [script]
    gc.disable()  # A collection would copy every page of each fork.
    cli = load(root, groups)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(path)
        listener.listen()
        print("ready", flush=True)
        while True:
            with listener.accept()[0] as caller:
                if os.fork() == 0:
                    try:
                        answer(cli, caller)
                    finally:
                        os._exit(1)


if __name__ == "__main__":
    main()
