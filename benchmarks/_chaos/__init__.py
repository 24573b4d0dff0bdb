"""The parts of `stress`.

model, services, server   what the runs talk to, and how it misbehaves
envs, agent, data         what they play, besides the ordinary environments
trials                    the mixtures and flags of the runs, and how often each is killed
processes                 killing a command, and finding what it left
runs, training            playing a trial, which returns its evidence
checks, *_checks          what must hold of that evidence
"""
