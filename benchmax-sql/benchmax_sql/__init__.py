"""Questions answered in SQLite, graded on varied copies of the database."""

from benchmax_sql._env import SQL
from benchmax_sql._grader import Grader, GraderError, Verdict
from benchmax_sql._worker.compare import same_rows

__all__ = ["SQL", "Grader", "GraderError", "Verdict", "same_rows"]
