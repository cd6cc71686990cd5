"""Everything that touches PyTorch: LoRA fine-tuning, reinforcement, and merging the result into plain weights."""

import json
import math
import os
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# TRL reports each training to its makers unless told not to. The hub's library may have been imported already.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import datasets
import huggingface_hub.constants
import peft
import torch
import transformers
import trl

from surefoot.errors import SurefootError
from surefoot.training.progress import Progress

huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
datasets.disable_progress_bars()
transformers.utils.logging.disable_progress_bar()
transformers.utils.logging.set_verbosity_error()

Chat = list[dict[str, str]]
BATCH = 8
_RANK = 32
_TRIES = 8  # Plans for each goal, which reinforcement compares with one another.
_GOALS = 2  # In one step of reinforcement.
_TOKENS_AT_ONCE = 1600
_PLAIN = {"enable_thinking": False}  # As the local runtime asks.
_SAVE_SECONDS = 60
_LARGE = 500_000_000  # Parameters. Above this, activations are computed twice and not kept.


def free_on_gpu() -> int | None:
    return torch.cuda.mem_get_info()[0] if torch.cuda.is_available() else None


def lengths(base: Path, chats: Sequence[Chat]) -> list[int]:
    tokenizer = _tokenizer(base)
    return [len(tokenizer.apply_chat_template(chat, return_dict=False)) for chat in chats]


def fine_tune(
    base: Path, chats: Sequence[Chat], longest: int, steps: int, seed: int, target: Path, progress: Progress
) -> None:
    """Train a LoRA adapter into `target`, to write the last message of each chat. `longest` is in tokens."""
    transformers.set_seed(seed)
    model = _load(base)
    rows = [{"prompt": chat[:-1], "completion": chat[-1:], "chat_template_kwargs": _PLAIN} for chat in chats]
    together = _together(longest)
    settings = trl.SFTConfig(
        **_settings(model, steps, seed, target),
        per_device_train_batch_size=together,
        gradient_accumulation_steps=BATCH // together,
        learning_rate=max(1e-3 * 576 / model.config.hidden_size, 2e-4),  # Wider models want smaller steps.
        warmup_steps=steps // 20,
        train_sampling_strategy="group_by_length",  # Padding costs as much as text.
        max_length=None,
    )
    adapter = peft.LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    data = datasets.Dataset.from_list(rows)
    trainer = trl.SFTTrainer(
        model, settings, train_dataset=data, processing_class=_tokenizer(base), peft_config=adapter
    )
    _train(trainer, target, _Reporter(progress, "Fine-tuning", "loss"))


def reinforce(
    base: Path,
    adapter: Path,
    chats: Sequence[Chat],
    longest: int,
    reward: Callable[[int, str], float],
    steps: int,
    seed: int,
    target: Path,
    progress: Progress,
) -> None:
    """Train an adapter further by GRPO. `reward` takes a chat's index, and a reply in place of its last message."""

    def outcome(completions: list[Chat], index: list[int], **_: Any) -> list[float]:
        return [reward(number, reply[0]["content"]) for number, reply in zip(index, completions, strict=True)]

    transformers.set_seed(seed)
    model = peft.PeftModel.from_pretrained(_load(base), adapter, is_trainable=True)
    tokenizer = _tokenizer(base)
    reply_length = sorted(len(tokenizer.encode(chat[-1]["content"])) for chat in chats)[len(chats) * 98 // 100]
    together = _together(longest)
    settings = trl.GRPOConfig(
        **_settings(model, steps, seed, target),
        per_device_train_batch_size=together,
        gradient_accumulation_steps=_GOALS * _TRIES // together,
        num_generations=_TRIES,
        max_completion_length=reply_length + 20,
        learning_rate=3e-5,
        chat_template_kwargs=_PLAIN,
    )
    data = datasets.Dataset.from_list([{"prompt": chat[:-1], "index": index} for index, chat in enumerate(chats)])
    trainer = trl.GRPOTrainer(model, outcome, settings, train_dataset=data, processing_class=tokenizer)
    _train(trainer, target, _Reporter(progress, "Reinforcing", "reward"))


def merge(base: Path, adapter: Path, target: Path) -> None:
    """Merge an adapter into plain weights.

    The base's own settings and tokenizer go with the weights, as the local runtime is known to read those.
    """
    model = peft.PeftModel.from_pretrained(_load(base), adapter).merge_and_unload()
    model.to(torch.bfloat16).save_pretrained(target)
    for path in base.iterdir():
        if path.suffix in (".json", ".jinja") and "safetensors" not in path.name:
            shutil.copyfile(path, target / path.name)


def _together(longest: int) -> int:
    """How many examples go through the model at once, so that long ones take no more memory than short ones."""
    return next(count for count in (8, 4, 2, 1) if count == 1 or count * longest <= _TOKENS_AT_ONCE)


def _has_bfloat16() -> bool:
    """Whether the hardware has bfloat16. Most CPUs only imitate it, at an eighth of the speed."""
    return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False))


def _load(base: Path) -> Any:
    dtype = torch.bfloat16 if _has_bfloat16() else torch.float32
    return transformers.AutoModelForCausalLM.from_pretrained(base, dtype=dtype, use_safetensors=True)


def _tokenizer(base: Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(base)


def _settings(model: Any, steps: int, seed: int, target: Path) -> dict[str, Any]:
    return {
        "output_dir": f"{target}-checkpoints",
        "max_steps": steps,
        "seed": seed,
        "use_cpu": not torch.cuda.is_available(),
        "bf16": _has_bfloat16(),
        "activation_checkpointing": model.num_parameters() > _LARGE,
        "save_strategy": "no",  # The reporter asks for them, by the clock.
        "save_total_limit": 2,
        "logging_steps": 1,
        "report_to": "none",
        "disable_tqdm": True,
    }


def _train(trainer: Any, target: Path, reporter: "_Reporter") -> None:
    checkpoints = Path(trainer.args.output_dir)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(reporter)
    try:
        trainer.train(resume_from_checkpoint=_last_whole(checkpoints))
    except torch.cuda.OutOfMemoryError:
        raise SurefootError("The GPU ran out of memory. Free some, and give the same command again.") from None
    trainer.model.save_pretrained(checkpoints / "adapter")
    (checkpoints / "adapter").rename(target)
    shutil.rmtree(checkpoints)


def _last_whole(checkpoints: Path) -> str | None:
    """The newest complete checkpoint. Its state is written last, so one without it was cut short by a kill."""
    for folder in sorted(checkpoints.glob("checkpoint-*"), key=lambda path: -int(path.name.rpartition("-")[2])):
        try:
            json.loads((folder / "trainer_state.json").read_bytes())
            return str(folder)
        except (OSError, ValueError):
            shutil.rmtree(folder)
    return None


class _Reporter(transformers.TrainerCallback):  # type: ignore[misc]
    """A trainer's callback that shows progress and asks for checkpoints."""

    def __init__(self, progress: Progress, job: str, measure: str) -> None:
        self._progress = progress
        self._job = job
        self._measure = measure
        self._saved = -math.inf

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress.show(self._job, state.global_step, state.max_steps, "resumed" * bool(state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            control.should_save, self._saved = True, time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._measure in state.log_history[-1]:
            recent = [float(entry[self._measure]) for entry in state.log_history[-10:] if self._measure in entry]
            detail = f"{self._measure} {sum(recent) / len(recent):.3f}"
            self._progress.show(self._job, state.global_step, state.max_steps, detail)
