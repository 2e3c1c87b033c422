"""Linux's files of settings. On other systems they read as empty."""

from pathlib import Path


def read_setting(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def own_cgroups(root: Path) -> list[Path]:
    """The folders of the groups whose limits bind this process."""
    own = Path()
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        if line.startswith("0::"):
            own = Path(line.removeprefix("0::").lstrip("/"))
    return [root / "sys/fs/cgroup" / group for group in (own, *own.parents)]
