import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def test_the_wheel_runs_the_main_job_from_any_folder(tmp_path):
    environment, temporary, own_home = (tmp_path / name for name in ("venv", "tmp", "own"))
    temporary.mkdir()
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"TMPDIR": str(temporary), "PIMAIL_HOME": str(own_home)}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    # The versions under test: the pinned ones, or with `scripts/test --latest` the newest.
    (tmp_path / "constraints.txt").write_text(
        run(UV, "pip", "freeze", "--quiet", "--exclude-editable", "--python", sys.executable)
    )
    variables["UV_CONSTRAINT"] = "constraints.txt"

    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(UV, "venv", "--python", sys.executable, environment)
    pimail = environment / "bin/pimail"

    run(UV, "pip", "install", "--python", environment, wheel)
    assert "mailbox" in run(pimail, "--help")  # which imports every command
    assert "`demo` extra" in run(pimail, "demo", status=2)

    run(UV, "pip", "install", "--python", environment, f"{wheel}[demo]")
    tour, in_transit, decrypted = re.split(r"\n[34]\. ", run(pimail, "demo"))

    assert "Order 1042" in tour
    assert "Executable attachment" in tour
    assert "Subject: [...]" in in_transit
    assert "sawmill" not in in_transit
    assert "Subject: Invoice 2087" in decrypted
    assert "Attachment: invoice-2087.pdf" in decrypted
    assert "sales@sawmill.example" in decrypted  # the banner shows the original Cc
    assert not own_home.exists()
    assert not list(temporary.glob("pimail-*"))
