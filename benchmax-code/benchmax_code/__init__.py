"""Python programs, graded by tests that they cannot reach."""

from benchmax_code._env import Code
from benchmax_code._grader import Verdict, run_tests, same_output
from benchmax_code._suite import Suite, SuiteError

__all__ = ["Code", "Suite", "SuiteError", "Verdict", "run_tests", "same_output"]
