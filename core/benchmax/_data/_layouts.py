"""The layouts in which data sets are published. To support another, add its columns here.

Names are written as `column_key` gives them, with dots for nested columns. In each table the first that a file
fills wins. Changing the order of the standard columns would change the ids of examples.
"""

from __future__ import annotations

from typing import NamedTuple

# The standard columns, which also serve an environment's own rows.
PROMPT_COLUMNS = ("prompt", "prompt_messages", "question", "problem", "task", "messages")
ANSWER_COLUMNS = ("ground_truth", "answer")
ID_COLUMNS = ("source_id", "id", "_id", "unique_id", "idx")


class PromptLayout(NamedTuple):
    """A column that holds prompts, with the columns that mean something only beside it."""

    column: str
    continued_in: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    golds: tuple[str, ...] = ()


_SYSTEM = ("system", "system_prompt")
PROMPTS = (
    PromptLayout("prompt"),  # verl, DAPO, SkyRL, TRL
    PromptLayout("prompt_messages"),
    PromptLayout("question.stem"),  # ARC and CommonsenseQA, as their authors published them
    PromptLayout("question"),
    PromptLayout("problem"),
    PromptLayout("task"),
    PromptLayout("messages"),
    PromptLayout("conversations", system=_SYSTEM),  # ShareGPT
    PromptLayout("conversation", system=_SYSTEM),
    PromptLayout("instruction", ("input", "context"), _SYSTEM, ("output", "response")),  # Alpaca, Dolly
    PromptLayout("question_stem"),  # OpenBookQA
    PromptLayout("query"),
    PromptLayout("input", golds=("output", "ideal")),  # BIG-Bench Hard, OpenAI's evals
)
# `task` is as often the kind of a task as the task itself.
LABEL_COLUMN = "task"

# Every item of these is a right answer, also in an environment that takes a list for one answer in parts.
ANSWER_LISTS = ("golden_answers", "answers")  # FlashRAG; SQuAD
# These add to the gold.
ALIAS_COLUMNS = ("answer_aliases", "aliases", "golden_answers")
GOLDS = (
    *ANSWER_COLUMNS,
    "reward_model.ground_truth",  # verl, DAPO
    "reward_spec.ground_truth",  # SkyRL
    *("answerkey", "answer_key"),  # ARC
    *("gt", "final_answer", "gold_answer", "golden_answer", "expected_answer", "reference_answer"),
    *ANSWER_LISTS,
    *("correct_answer", "gold", "target"),
)
# Where an object as the gold keeps its answers: SQuAD, TriviaQA, Search-R1.
ANSWER_PARTS = ("text", "value", "aliases", "target")

CHOICES = ("choices", "options", "question.choices", "answer_choices")
# With a column for each choice, `{}` stands for a, b, c or for 1, 2, 3.
CHOICE_COLUMNS = ("{}", "option_{}", "option{}", "choice_{}", "choice{}", "answer_{}", "op{}")
# These are golds only beside choices.
CHOICE_GOLDS = ("label", "correct", "correct_option", "answer_idx", "answer_index", "cop")

IMAGES = ("decoded_image", "images", "image", "image_path", "image_url")

# ShareGPT's names for the speakers.
ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "chatgpt", "bing", "bard", "model", "bot"), "assistant"),
    "system": "system",
}
