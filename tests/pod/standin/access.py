"""Who is calling the API, and what each may do."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from .names import USER_ACCOUNT

_PEOPLE = ("user", "host")
_ROLES = (*_PEOPLE, "tpu", "keeper")


@dataclass(frozen=True)
class Caller:
    role: str = "user"  # The kind of machine that it calls from: one of _ROLES.
    account: str = USER_ACCOUNT
    has_all_scopes: bool = True  # Otherwise a VM's default ones, which only read buckets.

    @classmethod
    def of(cls, authorization: str) -> "Caller":
        """A token spells out its holder. Any other is the user's."""
        match authorization.removeprefix("Bearer ").split("~"):
            case ["stand-in-token", role, account, scopes]:
                return cls(role, account, scopes == "all")
        return cls()

    @property
    def token(self) -> str:
        return f"stand-in-token~{self.role}~{self.account}~{'all' if self.has_all_scopes else 'default'}"

    @property
    def is_person(self) -> bool:
        return self.role in _PEOPLE

    def is_meant_by(self, who: str | None) -> bool:
        return who in (None, self.role, self.account)


def check_who(who: str | None) -> None:
    if who is not None and who not in _ROLES and "@" not in who:
        raise ValueError(f"{who!r} is neither an account nor one of {_ROLES}")


class Access:
    """Everyone may do everything until a test says otherwise."""

    def __init__(self) -> None:
        self._denied: list[tuple[str, str]] = []

    def deny(self, who: str, patterns: list[str]) -> None:
        check_who(who)
        self._denied += [(who, pattern) for pattern in patterns]

    def allow(self, who: str) -> None:
        check_who(who)
        self._denied = [denial for denial in self._denied if denial[0] != who]

    def allows(self, caller: Caller, permission: str) -> bool:
        return not any(caller.is_meant_by(who) and fnmatchcase(permission, pattern) for who, pattern in self._denied)
