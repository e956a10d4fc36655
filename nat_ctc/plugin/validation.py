"""Validation BLEU, chrF and length ratio, from the very strings that `fairseq-generate` prints."""

import logging
from functools import partial
from typing import Any

from fairseq.logging import metrics

from nat_ctc.text.scores import Scorer, tokenizer_for
from nat_ctc.text.subwords import PAD

_KEY = "_score_statistic_{}"  # a meter whose name starts with _ is not shown


def statistics(task: Any, hypotheses: list[list[dict[str, Any]]], sample: dict[str, Any]) -> dict[str, int]:
    """One batch's counts, which add up over batches and ranks."""
    cfg = task.cfg

    def text(tokens: Any, escape_unk: bool) -> str:
        line = task.tgt_dict.string(tokens[tokens != PAD].int().cpu(), cfg.eval_bleu_remove_bpe, escape_unk=escape_unk)
        return task.tokenizer.decode(line)

    found = [text(best["tokens"], escape_unk=False) for best, *_ in hypotheses]
    references = [text(target, escape_unk=True) for target in sample["target"]]
    if cfg.eval_bleu_print_samples:
        logging.getLogger(__name__).info("example hypothesis: %s\nexample reference: %s", found[0], references[0])
    tokenizer = "none" if cfg.eval_tokenized_bleu else tokenizer_for(cfg.target_lang)
    return {_KEY.format(at): count for at, count in enumerate(Scorer(tokenizer).statistics(found, references))}


def log_scores(logging_outputs: list[dict[str, Any]]) -> None:
    """Unlike fairseq's own, this logs 0 while all output is empty, and leaves no NumPy arrays in checkpoints."""
    keys = [_KEY.format(at) for at in range(Scorer.STATISTICS)]
    if not any(keys[0] in log for log in logging_outputs):
        return
    for key in keys:
        metrics.log_scalar(key, int(sum(log.get(key, 0) for log in logging_outputs)))

    def score(name: str, decimals: int, meters: Any) -> float:
        return round(getattr(Scorer().scores([int(meters[key].sum) for key in keys]), name), decimals)

    for name, decimals in ("bleu", 2), ("chrf", 2), ("length_ratio", 3):
        metrics.log_derived(name, partial(score, name, decimals))
