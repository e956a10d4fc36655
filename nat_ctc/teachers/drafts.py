"""A teacher that reranks a student's drafts, its n-best list. The two make different errors, so this beats either."""

from pathlib import Path

import numpy as np
import torch
from fairseq.models.transformer import TransformerModelBase
from torch.nn.utils.rnn import pad_sequence

from nat_ctc.plugin.teacher import score
from nat_ctc.runtime.translator import Candidate, Translator
from nat_ctc.teachers import Teacher
from nat_ctc.teachers.checkpoint import load_checkpoints
from nat_ctc.text.augmentation import scoring_pair
from nat_ctc.text.subwords import BLANK, EOS, PAD

# Chosen on Multi30k's validation set, where BLEU is flat around them.
_NBEST = 4
_TEACHER_WEIGHT = 0.4  # relative to the draft's own score
_TOKEN_BONUS = 1.5  # nats per token, which offsets the teacher's bias towards short translations
_LINES_PER_BATCH = 16  # few enough that their logits stay in cache


def reranking_teacher(
    paths: list[Path], data: Path | None, languages: tuple[str, str], student: Translator, beam: int
) -> Teacher:
    """The student searches with a language model, so its scores are not length-normalised.

    Its subwords may differ from the teacher's.
    """
    hub = load_checkpoints(paths, data, languages).to("cuda" if torch.cuda.is_available() else "cpu")
    if not all(isinstance(model, TransformerModelBase) for model in hub.models):
        raise ValueError("Only a stock Transformer can choose among --drafts. Give one as --teacher.")
    segmenter = hub.task.segmenter

    def choose(lines: list[str], drafts: list[list[Candidate]]) -> list[str]:
        own_lines = zip(lines, drafts, strict=True)
        pairs = [scoring_pair(segmenter, line, draft.text) for line, own in own_lines for draft in own]
        tokens = pad_sequence([torch.tensor([BLANK, *source, EOS]) for source, _ in pairs], True, PAD)
        targets = [target for _, target in pairs]
        totals = np.mean([score(model, tokens.to(hub.device), targets) for model in hub.models], 0)
        teacher_scores = iter(_TEACHER_WEIGHT * (totals + _TOKEN_BONUS * np.array([len(ids) for ids in targets])))
        return [max(own, key=lambda draft: draft.score + next(teacher_scores)).text for own in drafts]

    def translate(lines: list[str]) -> list[str]:
        drafts, chosen = student.candidates(lines, min(_NBEST, beam)), dict[int, str]()
        order = sorted(range(len(lines)), key=lambda index: (len(drafts[index][0].tokens), len(lines[index])))
        for start in range(0, len(order), _LINES_PER_BATCH):
            batch = order[start : start + _LINES_PER_BATCH]
            chosen.update(zip(batch, choose([lines[i] for i in batch], [drafts[i] for i in batch]), strict=True))
        return [chosen[index] for index in range(len(lines))]

    return Teacher(translate)
