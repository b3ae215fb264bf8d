"""Simulated exams whose truth is known, for demonstrations, self-tests and benchmarks."""

from usdx_logic.phantoms.echo import EchoExam, echo_exam, echo_loop

__all__ = ["EchoExam", "echo_exam", "echo_loop"]
