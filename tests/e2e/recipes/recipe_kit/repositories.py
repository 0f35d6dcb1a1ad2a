"""Real git and apt repositories on the worker's own disk."""

from collections.abc import Mapping

from .host import HOME, Host


class GitRepository:
    """The worker's git finds this repository, which is in `folder`, at `url`."""

    def __init__(self, host: Host, url: str) -> None:
        self._host, self.url = host, url
        self.folder = url.replace("https://", "web/")
        host.sh(f"git init -q {self.folder}; git config --global url.file://{HOME}/web/.insteadOf https://")

    def commit(self, files: Mapping[str, str | bytes]) -> str:
        for name, content in files.items():
            self._host.write(f"{self.folder}/{name}", content)
        return self._host.sh(f"cd {self.folder}; git add -f .; git commit -qm Change; git rev-parse HEAD")


class AptRepository:
    """Replaces the worker's apt sources, and drops settings that could do the recipe's work. Needs root."""

    def __init__(self, host: Host) -> None:
        self._host = host
        host.write("debs/Packages", "")
        host.sh(
            f"""
            rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/* /etc/dpkg/dpkg.cfg.d/* /var/lib/apt/lists/*
            echo 'deb [trusted=yes] file:{HOME}/debs ./' >/etc/apt/sources.list
            """,
            root=True,
        )

    def publish(self, name: str, version: str = "1.0", files: Mapping[str, str] = {}) -> None:
        """`files` are by their path in the package; DEBIAN/postinst is one."""
        stem = f"{name}_{version}"
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: Tester\nDescription: test\n"
        for path, text in {"DEBIAN/control": control, **files}.items():
            self._host.write(f"debs/{stem}/{path}", text, 0o755)
        self._host.sh(
            f"""
            cd debs
            dpkg-deb --root-owner-group --build {stem}
            {{
                cat {stem}/DEBIAN/control
                echo "Filename: ./{stem}.deb"
                echo "Size: $(stat -c%s {stem}.deb)"
                echo "SHA256: $(sha256sum <{stem}.deb | cut -c-64)"
                echo
            }} >>Packages
            """
        )
