"""The /etc files that name the pod's users and hosts."""

from pathlib import Path

from .names import USER, Place
from .plan import Account


def _entries(path: str) -> list[list[str]]:
    return [line.split(":") for line in Path(path).read_text().splitlines() if line.count(":") >= 3]


def passwd(account: Account, home: str | Path, shell: str = "/bin/bash") -> str:
    """The real users, with the pod's in place of whoever has its uid or name."""
    others = [e for e in _entries("/etc/passwd") if e[0] != USER and e[2] != str(account.uid)]
    ours = [USER, "*", str(account.uid), str(account.gid), "", str(home), shell]
    return "".join(":".join(entry) + "\n" for entry in [*others, ours])


def group(account: Account) -> str:
    # sshd gives each terminal to the group tty if there is one, which fails in a user namespace.
    others = [e for e in _entries("/etc/group") if e[0] not in (USER, "tty") and e[2] != str(account.gid)]
    return "".join(":".join(entry) + "\n" for entry in [*others, [USER, "x", str(account.gid), ""]])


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
