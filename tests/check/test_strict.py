from support import run_cli

FUSSY = """
import benchmax

class Fussy(benchmax.Env):
    def rows(self, split):
        numbers = range(100, 104) if split == "eval" else range(200, 204)
        return [{"prompt": f"Double {n}.", "answer": str(2 * n)} for n in numbers]

    def reward(self, rollout):
        return {"correct": float(rollout.answer == rollout.example.ground_truth)}
"""


def test_a_warning_fails_only_a_strict_check(tmp_path):
    (tmp_path / "fussy.py").write_text(FUSSY)
    lenient, strict = (run_cli("check", "fussy.py", *flags, cwd=tmp_path) for flags in ([], ["--strict"]))
    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert "0 faults, 1 warning" in strict.stdout
