"""The benchmarks that need no Ray still run."""

import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parent.parent / "benchmarks" / "run.py"


def test_the_simulated_month_completes_its_jobs():
    plays = "month.play(30, singly=singly, nodes=2, most=most) for singly in (0, 1) for most in (5, 30)"
    program = f"import month; assert min({plays}) > 0"
    subprocess.run([sys.executable, "-c", program], cwd=RUN.parent, check=True)


def test_parts_run_by_name_at_a_small_scale_and_print_tables():
    command = [sys.executable, RUN, "negotiation", "simulated", "--scale", "0.004"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert "| Static slots: matches in each | 40 |" in lines
    assert any(line.startswith("| 32 jobs all running, s | ") for line in lines)
