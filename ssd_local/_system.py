"""Linux's files of settings. On other systems they read as empty."""

from pathlib import Path


def read_setting(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def own_cgroups(root: Path, controller: str = "") -> list[Path]:
    """The folders of the groups whose limits bind this process. Only v1 names a controller."""
    own = Path()
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
    return [root / "sys/fs/cgroup" / controller / group for group in (own, *own.parents)]
