"""Makes .venv afresh from requirements.lock. scripts/setup runs it, with the standard library alone.

pip does the installing wherever there is one, as it knows the machine's index, proxy and certificates.
"""

import importlib.util
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def installer() -> list[str | Path]:
    """Debian and Ubuntu leave ensurepip out of python3, but any recent pip can fill another environment."""
    options = ["install", "--quiet", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    if importlib.util.find_spec("ensurepip") and succeeds(PYTHON, "-I", "-m", "ensurepip", "--default-pip"):
        return [PYTHON, "-I", "-m", "pip", *options]
    for pip in ([sys.executable, "-P", "-m", "pip"], [shutil.which("pip3")]):
        command = [part for part in pip if part]
        if command and succeeds(*command, "--python", PYTHON, "--version"):
            return [*command, "--python", PYTHON, *options]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--quiet", "--no-deps", "--python", PYTHON]
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    sys.exit(
        f"{sys.executable} has neither ensurepip nor pip, and there is no uv.\n"
        f"On Debian or Ubuntu: sudo apt install python{version}-venv"
    )


def main() -> None:
    venv.create(VENV, clear=True, symlinks=True)
    install = installer()
    subprocess.run([*install, "--requirement", ROOT / "requirements.lock"], check=True)
    # Without isolation, so that the build backend is the pinned one too.
    subprocess.run([*install, "--no-build-isolation", "--editable", ROOT], check=True)
    # On every core, unlike pip. With PYTHONDONTWRITEBYTECODE set, each start would otherwise compile again.
    # It may fail: some packages ship files for other versions of Python.
    ours = [ROOT / name for name in ("api", "orchestrator", "trialyard", "workers")]
    succeeds(PYTHON, "-I", "-m", "compileall", "-q", "-j0", VENV / "lib", *ours)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("The packages could not be installed; the cause is above.")
    except OSError as error:
        sys.exit(f"Cannot make {VENV}: {error}")
