"""How many flawed environments `benchmax check` finds a fault in, and how many sound ones.

python benchmarks/check_unseen.py [first|later]

The model that wrote the check also wrote and labelled these environments. The check was changed for what it missed
in the first batch. It was not changed for the later one.
"""

import sys
import time

import _unseen
import _unseen_later

from benchmax.testing import check_env

batch = _unseen if sys.argv[1:] == ["first"] else _unseen_later
FLAWED, SOUND = batch.FLAWED, batch.SOUND
print("| Environment | Label | Faults | CPU s |\n| --- | --- | --- | --- |")
faulty = {"flawed": 0, "sound": 0}
for label, envs in (("flawed", FLAWED), ("sound", SOUND)):
    for env in envs:
        began = time.process_time()
        report = check_env(env, seconds=10, raise_on_fault=False)
        faulty[label] += not report.ok
        names = ", ".join(fault.name for fault in report.faults) or "none"
        print(f"| {env.__name__} | {label} | {names} | {time.process_time() - began:.1f} |", flush=True)
print(
    f"\nFaults in {faulty['flawed']} of {len(FLAWED)} flawed, and in {faulty['sound']} of {len(SOUND)} sound."
)
