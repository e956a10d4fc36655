"""A Hugging Face sequence-to-sequence model as a teacher."""

import torch
from ctranslate2.converters import TransformersConverter
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from nat_ctc.teachers import Translate, engine

_LINES_AT_ONCE = 32


def _prompt(name: str, languages: tuple[str, str]) -> str:
    """What a model that does several tasks, such as T5, needs before each line."""
    tasks = getattr(AutoConfig.from_pretrained(name), "task_specific_params", None) or {}
    key = "translation_{}_to_{}".format(*languages)
    if tasks and key not in tasks:
        raise ValueError(
            f"{name} lists {', '.join(tasks)}, but not {key}. To use it anyway, give its prompt as --prefix."
        )
    return tasks.get(key, {}).get("prefix", "")


def hugging_face_teacher(name: str, languages: tuple[str, str], beam: int, prefix: str | None) -> Translate:
    """`name` is a model on the hub, or a folder."""
    tokenizer, prompt = AutoTokenizer.from_pretrained(name), _prompt(name, languages) if prefix is None else prefix
    if hasattr(tokenizer, "src_lang"):
        raise ValueError(
            f"{name} chooses its languages by special tokens, which distill cannot set. Use another teacher."
        )
    converted = engine.convert(TransformersConverter(name), beam)
    model = (
        None
        if converted
        else AutoModelForSeq2SeqLM.from_pretrained(name).to("cuda" if torch.cuda.is_available() else "cpu")
    )

    def translate(lines: list[str]) -> list[str]:
        # A line's own "</s>" is text, not the end of the line.
        sources = tokenizer([prompt + line for line in lines], split_special_tokens=True).input_ids
        results: list = []
        if converted:
            results += map(
                tokenizer.convert_tokens_to_ids, converted(list(map(tokenizer.convert_ids_to_tokens, sources)))
            )
        elif model:
            for start in range(0, len(sources), _LINES_AT_ONCE):
                batch = tokenizer.pad({"input_ids": sources[start : start + _LINES_AT_ONCE]}, return_tensors="pt")
                most = engine.longest_translation(batch.input_ids.shape[1])
                results += model.generate(**batch.to(model.device), num_beams=beam, max_new_tokens=most).tolist()
        return [tokenizer.decode(ids, skip_special_tokens=True) for ids in results]

    return translate
