"""Build the Python wheel that carries one platform's binary. It needs only Python 3.11.

usage: dist_wheel.py VERSION OS/ARCH BINARY OUT_DIR
"""

import base64
import hashlib
import re
import stat
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "api" / "python"

# The binary is static, so one build serves glibc and musl.
PLATFORMS = {
    "linux/amd64": ["manylinux2014_x86_64", "musllinux_1_1_x86_64"],
    "linux/arm64": ["manylinux2014_aarch64", "musllinux_1_1_aarch64"],
    "darwin/amd64": ["macosx_12_0_x86_64"],
    "darwin/arm64": ["macosx_12_0_arm64"],
}


def python_version(release: str) -> str:
    """v1.2.3 is 1.2.3, v1.2.3-rc.1 is 1.2.3rc1, and whatever else follows becomes a local label."""
    match = re.match(r"v?(\d+\.\d+\.\d+)(?:-(a|b|rc)(?:lpha|eta)?\.?(\d+))?", release)
    public, rest = ("".join(match.groups("")), release[match.end() :]) if match else ("0.0.0", release)
    label = ".".join(re.findall(r"[a-z0-9]+", rest.lower()))
    return f"{public}+{label}" if label else public


def build(release: str, tags: list[str], binary: Path, out: Path) -> None:
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text("utf-8"))["project"]
    version = python_version(release)
    name = f"leasefence-{version}"
    command = f"{name}.data/scripts/leasefence"
    package = [*sorted((SOURCE / "leasefence").glob("*.py")), SOURCE / "leasefence" / "py.typed"]
    files = {f"leasefence/{path.name}": path.read_bytes() for path in package}
    files[command] = binary.read_bytes()
    files[f"{name}.dist-info/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{name}.dist-info/METADATA"] = (
        f"Metadata-Version: 2.1\nName: leasefence\nVersion: {version}\nSummary: {project['description']}\n"
        f"License: {project['license']}\nRequires-Python: {project['requires-python']}\n"
        "Description-Content-Type: text/markdown\n\n"
    ).encode() + (SOURCE / "README.md").read_bytes()
    files[f"{name}.dist-info/WHEEL"] = (
        "Wheel-Version: 1.0\nGenerator: leasefence\nRoot-Is-Purelib: false\n"
        + "".join(f"Tag: py3-none-{tag}\n" for tag in tags)
    ).encode()
    record = f"{name}.dist-info/RECORD"
    lines = [f"{path},sha256={digest(data)},{len(data)}\n" for path, data in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()

    with zipfile.ZipFile(out / f"{name}-py3-none-{'.'.join(tags)}.whl", "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (stat.S_IFREG | (0o755 if path == command else 0o644)) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


if __name__ == "__main__":
    match sys.argv[1:]:
        case [release, platform, binary, out] if platform in PLATFORMS:
            build(release, PLATFORMS[platform], Path(binary), Path(out))
        case [_, platform, _, _]:
            print(f"There is no wheel for {platform}, only for {', '.join(PLATFORMS)}.", file=sys.stderr)
        case _:
            sys.exit(__doc__)
