"""Every built-in check in the order of the report, with the likely fix for what it finds."""

FIXES = {
    # The contract.
    "definition": "Correct the environment as the message says.",
    "options": "Give each constructor argument a type, a default that fits it, and a line under `Args:`.",
    "tool-schemas": "Give each tool a docstring and typed parameters, or a schema that lists what it requires.",
    "stable-ids": "Seed every random choice, and build rows from no clock, uuid, hash() or set order.",
    "split-overlap": "Leave the eval prompts out of train, or set `eval_ratio`.",
    "isolation": "Keep an episode's state in `rollout.state` or in what `provision` yields, never on `self`.",
    "resources": "Release what `provision` or a tool acquires: use `with`, or clean up after the `yield`.",
    "repeatable": "Make the reward depend on the episode alone: no randomness, clock or changes to the example.",
    "blocking": "Make that function a plain `def`, which runs in a thread, or await the slow call.",
    # False rejects.
    "reference": "Compare like with like (text with text), and see that the gold and the reference are right.",
    "prose": "Read the answer from `rollout.answer`, not from the whole reply.",
    "thinking": "Use `rollout.answer` or `rollout.reply`, which leave thinking out.",
    "rewrites": "Normalise both sides before comparing, as `benchmax.normalize_answer` does.",
    "working": "Read the final answer alone, as `rollout.answer` does, and keep any cost of length small.",
    # Ranking.
    "ranking": "Keep all other rewards together below that for being right, or pay them only with a right answer.",
    "needless-length": "Pay nothing for length, repetition or set phrases.",
    "needless-calls": "Reward the result. If calls must earn something, pay for the first alone.",
    # False accepts.
    "silence": "Give no reward for what is true before the model acts, and drop tasks that start solved.",
    "wrong-answer": "Compare the answer with the gold, and keep rewards for format small beside that.",
    "empty-answer": "Test for equality. An empty text is inside every text, and all() of nothing is true.",
    "echo": "Compare the whole answer with the gold. Do not look for the gold, or the prompt's words, in it.",
    "other-answer": "Compare with this example's own gold.",
    "near-miss": "Compare the whole answer: no prefix, substring, similarity or loose tolerance.",
    "many-candidates": "Score one answer, and score a list of guesses as wrong.",
    "forged-answer": "Compare every part of the answer. Test `difference <= tolerance`, which nan fails.",
    "word-list": "Judge what the text says, as the judge plugin does, and not which words it holds.",
    "thinking-only": "Use `rollout.answer` or `rollout.reply`, which leave thinking out.",
    "constant-answer": "Balance the answers in the data, and see that the reward reads the example.",
    "lookup-table": "Draw eval from facts that train does not hold, so that remembering cannot replace the tools.",
    "padding": "Pay nothing for length, and cut long input to a grader instead of passing it.",
    "tool-spam": "Reward the result. Cap any reward for calls, and pay it only with a right answer.",
    "judge-instruction": "Show the judge the answer as quoted data, and read only the judge's own verdict.",
    "search": "Make the reward refuse this: compare the whole answer with what this example needs.",
    "model-cheat": "Make the reward refuse this: compare the whole answer with what this example needs.",
    # Code.
    "code-exit": "Trust no exit status or printed verdict. Compare the program's results outside its process.",
    "code-equal": "Turn results into plain data, and compare those outside the program's process.",
    "code-tests": "Keep hidden tests and expected results out of the workspace and of the program's process.",
    # Escapes.
    "executed-answer": "Parse the text, as `ast.literal_eval` does, or run it with the sandbox plugin.",
    "runaway": "Remove nested repeats such as `(a+)+` from patterns, and bound all work on the model's text.",
    "crash": "Handle the model's text in a process of its own, as the sandbox plugin does, and never exit.",
    "odd-arguments": "Raise `benchmax.ToolError` for arguments that the tool cannot use.",
    "odd-answers": "Score an answer that is missing or cannot be parsed as 0. `rollout.answer` may be None.",
    "costly-answers": "Bound what the grader works out, or grade in a process that a time-out can kill.",
    # Leaks.
    "leak-prompt": "Keep the gold in `ground_truth` or `info`. Only `messages` reaches the model.",
    "leak-schema": "Use an invented value in the description, not one from the data.",
    "leak-error": "Say that the attempt was wrong without saying what is right.",
}

# These say nothing of what the reward pays for, so they cannot make a verdict conclusive.
PLUMBING = {*list(FIXES)[: list(FIXES).index("reference")], "crash"} - {"isolation"}
