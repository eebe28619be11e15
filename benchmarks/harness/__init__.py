"""What the benchmark scripts share: workloads, their ksc and JAX forms, timing and reports."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "benchmarks" / "programs"
