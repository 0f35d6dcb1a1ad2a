"""The /etc files that name the pod's users and hosts."""

import itertools
from pathlib import Path

from .names import USER, Place
from .plan import Account


def _entries(path: str | Path) -> list[list[str]]:
    return [line.split(":") for line in Path(path).read_text().splitlines() if line.count(":") >= 3]


def passwd(account: Account, home: str | Path) -> str:
    """The real users, with the pod's in place of whoever has its uid or name."""
    others = [e for e in _entries("/etc/passwd") if e[0] != USER and e[2] != str(account.uid)]
    ours = [USER, "*", str(account.uid), str(account.gid), "", str(home), "/bin/bash"]
    return "".join(":".join(entry) + "\n" for entry in [*others, ours])


def group(account: Account) -> str:
    # sshd gives each terminal to the group tty if there is one, which fails in a user namespace.
    others = [e for e in _entries("/etc/group") if e[0] not in (USER, "tty") and e[2] != str(account.gid)]
    return "".join(":".join(entry) + "\n" for entry in [*others, [USER, "x", str(account.gid), ""]])


def find(etc: Path, name: str) -> tuple[Account, str] | None:
    """A machine's user, and their home."""
    return next(((Account(int(e[2]), int(e[3])), e[5]) for e in _entries(etc / "passwd") if e[0] == name), None)


def add(etc: Path, name: str) -> Account:
    """Makes a user who may sudo, as the guest agent does for each name in ssh-keys."""
    taken = {int(entry[2]) for file in ("passwd", "group") for entry in _entries(etc / file)}
    number = next(number for number in itertools.count(5001) if number not in taken)
    lines = {
        "passwd": f"{name}:*:{number}:{number}::/home/{name}:/bin/bash",
        "group": f"{name}:x:{number}:",
        "sudoers": f"{name} ALL=(ALL:ALL) NOPASSWD: ALL",
    }
    for file, line in lines.items():
        with open(etc / file, "a") as opened:
            opened.write(f"{line}\n")
    return Account(number, number)


def set_shell(etc: Path, shell: str) -> None:
    entries = [[*entry[:6], shell] if entry[0] == USER else entry for entry in _entries(etc / "passwd")]
    (etc / "passwd").write_text("".join(":".join(entry) + "\n" for entry in entries))


def sudoers(needs_password: bool) -> str:
    """Ubuntu's defaults, as on a TPU VM."""
    return (
        "Defaults env_reset, use_pty\n"
        'Defaults secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"\n'
        "root ALL=(ALL:ALL) ALL\n"
        f"{USER} ALL=(ALL:ALL) {'PASSWD' if needs_password else 'NOPASSWD'}: ALL\n"
    )


def hosts(places: list[Place]) -> str:
    return "127.0.0.1 localhost\n" + "".join(f"{p.internal_address} {p.hostname}\n" for p in places)
