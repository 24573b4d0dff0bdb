"""The parts of `stress`.

model, services, server   what the runs talk to, and how it misbehaves
envs, agent               what they play, besides the ordinary environments
processes                 killing a command, and finding what it left
runs, training            the trials, each of which returns its evidence
checks, *_checks          what must hold of that evidence
"""
