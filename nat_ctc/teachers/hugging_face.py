"""A Hugging Face sequence-to-sequence model as a teacher."""

import os
from itertools import batched, islice
from typing import Any

import torch

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # otherwise downloads send the hub system details and a session id

from ctranslate2.converters import TransformersConverter
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from nat_ctc.teachers import Teacher, engine
from nat_ctc.teachers.directions import choose_direction
from nat_ctc.text.lines import visible
from nat_ctc.text.sentences import sentence_ranges
from nat_ctc_data_prep.repair import UNKNOWN

_LINES_AT_ONCE = 32


def _in_transformers(name: str, tokenizer: Any, beam: int, first_token: str | None, positions: int) -> engine.Translate:
    model = AutoModelForSeq2SeqLM.from_pretrained(name).to("cuda" if torch.cuda.is_available() else "cpu")
    forced = {"forced_bos_token_id": tokenizer.convert_tokens_to_ids(first_token)} if first_token else {}

    def translate(sources: engine.Pieces) -> engine.Pieces:
        results = []
        for rows in batched(sources, _LINES_AT_ONCE, strict=False):
            batch = tokenizer.pad({"input_ids": list(map(tokenizer.convert_tokens_to_ids, rows))}, return_tensors="pt")
            max_length = min(engine.longest_translation(batch.input_ids.shape[1]), positions - 1)
            options = {"num_beams": beam, "max_new_tokens": max_length, "forced_eos_token_id": None, **forced}
            for ids in model.generate(**batch.to(model.device), **options)[:, 1:].tolist():
                results.append(tokenizer.convert_ids_to_tokens(ids) if tokenizer.eos_token_id in ids else [])
        return results

    return translate


def hugging_face_teacher(name: str, languages: tuple[str, str], beam: int, prefix: str | None, int8: bool) -> Teacher:
    """`name` is a model on the hub, or a folder. A line that is too long, or on which the model loops, gives ""."""
    tokenizer, config = AutoTokenizer.from_pretrained(name), AutoConfig.from_pretrained(name)
    prompt, first_token = choose_direction(name, tokenizer, config, languages, prefix)
    positions = getattr(config, "max_position_embeddings", None) or engine.ANY_LENGTH
    run = engine.convert(TransformersConverter(name), beam, int8, first_token, positions)
    run = run or _in_transformers(name, tokenizer, beam, first_token, positions)
    special_tokens = {*tokenizer.all_special_tokens, first_token} - {tokenizer.unk_token}

    def text(pieces: list[str]) -> str:
        kept = [UNKNOWN if piece == tokenizer.unk_token else piece for piece in pieces if piece not in special_tokens]
        return tokenizer.convert_tokens_to_string(kept).strip()

    def translate(lines: list[str]) -> list[str]:
        split = [
            [line[start:end] for start, end in sentence_ranges(line, languages[0])] for line in map(visible, lines)
        ]
        # split_special_tokens: a literal "</s>" in a line is text, not the end of the sentence.
        rows = tokenizer(
            [prompt + sentence for line in split for sentence in line], split_special_tokens=True
        ).input_ids
        results = run([tokenizer.convert_ids_to_tokens(ids) for ids in rows if len(ids) <= positions])[::-1]
        texts = (text(results.pop()) if len(ids) <= positions else "" for ids in rows)
        found = (list(islice(texts, len(line))) for line in split)
        return [" ".join(sentences) if all(sentences) else "" for sentences in found]

    def can_write(character: str) -> bool:
        return tokenizer.unk_token_id not in tokenizer(text_target=f"a{character}a").input_ids

    if first_token:
        tokenizer.tgt_lang = first_token.strip("_")
    return Teacher(translate, can_write)
