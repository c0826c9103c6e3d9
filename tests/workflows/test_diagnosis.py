import json

from scratchforge.cli import run_command
from scratchforge.render import environment
from scratchforge.workflows import diagnosis


def test_doctor_passes_in_development_environment(capsys):
    exit_status = run_command(["doctor", "--json"])
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    assert {check["status"] for check in checks.values()} == {"ok"}, checks
    assert exit_status == 0
    assert "Cycles on" in checks["bpy"]["detail"]


def test_doctor_reports_fix_for_each_failure(monkeypatch):
    monkeypatch.setitem(environment._DEBIAN_PACKAGES, "libabsent.so.1", "libabsent1")
    monkeypatch.setitem(diagnosis.EXTRAS, "step", ("reading STEP files", "absent"))
    monkeypatch.setattr(diagnosis, "requires", lambda _: ["numpy<1"])
    monkeypatch.setattr(diagnosis, "_TORCH_PROBE", "import absent")
    monkeypatch.setattr(diagnosis, "_CYCLES_PROBE", "import os; os._exit(9)")
    checks = {check.name: check for check in diagnosis.doctor()}
    for name, expected_status, expected_text in (
        ("system libraries", "broken", "apt-get install -y libabsent1"),
        ("packages", "broken", "pip install 'numpy<1'"),
        ("torch", "broken", "No module named 'absent'"),
        ("bpy", "broken", "exit status 9"),
        ("extra step", "absent", "pip install 'scratchforge[step]'"),
    ):
        assert checks[name].status == expected_status
        assert expected_text in checks[name].detail
