"""Validation BLEU, from the very strings that `fairseq-generate` prints."""

import logging
from typing import Any

from fairseq.logging import metrics
from sacrebleu import BLEU

from nat_ctc.text.scores import tokenizer_for
from nat_ctc.text.subwords import PAD

# The keys under which fairseq's translation task hands on a batch's statistics.
_COUNTS, _TOTALS = ([f"_bleu_{name}_{order}" for order in range(4)] for name in ("counts", "totals"))
_LENGTHS = ["_bleu_sys_len", "_bleu_ref_len"]


def batch_bleu(task: Any, hypotheses: list[list[dict[str, Any]]], sample: dict[str, Any]) -> Any:
    """sacreBLEU's statistics for one batch."""
    cfg = task.cfg

    def text(tokens: Any, escape_unk: bool) -> str:
        line = task.tgt_dict.string(tokens[tokens != PAD].int().cpu(), cfg.eval_bleu_remove_bpe, escape_unk=escape_unk)
        return task.tokenizer.decode(line)

    found = [text(best["tokens"], escape_unk=False) for best, *_ in hypotheses]
    references = [text(target, escape_unk=True) for target in sample["target"]]
    if cfg.eval_bleu_print_samples:
        logging.getLogger(__name__).info("example hypothesis: %s\nexample reference: %s", found[0], references[0])
    tokenizer = "none" if cfg.eval_tokenized_bleu else tokenizer_for(cfg.target_lang)
    return BLEU(tokenize=tokenizer, force=True).corpus_score(found, [references])


def _corpus_bleu(meters: Any) -> float:
    counts, totals, lengths = ([int(meters[key].sum) for key in keys] for keys in (_COUNTS, _TOTALS, _LENGTHS))
    return round(BLEU.compute_bleu(counts, totals, lengths[0], lengths[1], smooth_method="exp").score, 2)


def log_bleu(logging_outputs: list[dict[str, Any]]) -> None:
    """Unlike fairseq's own, this logs 0 while all output is empty, and leaves no NumPy arrays in checkpoints."""
    if any(_LENGTHS[0] in log for log in logging_outputs):
        for key in _COUNTS + _TOTALS + _LENGTHS:
            metrics.log_scalar(key, int(sum(log.get(key, 0) for log in logging_outputs)))
        metrics.log_derived("bleu", _corpus_bleu)
