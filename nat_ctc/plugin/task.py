"""The `nat_translation` task, for CTC models and for their autoregressive teachers."""

import hashlib
import logging
import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.optim import AMPOptimizer
from fairseq.tasks import FairseqTask, register_task
from fairseq.tasks.translation import TranslationTask
from omegaconf import DictConfig, OmegaConf

from nat_ctc import folders
from nat_ctc.plugin import checkpoints, inference, validation
from nat_ctc.plugin.batches import Augmentation, Batches, survey
from nat_ctc.plugin.config import NatTranslationConfig, section
from nat_ctc.plugin.criterion import NatCtcCriterion, TokenCriterion, check_shares
from nat_ctc.plugin.dictionary import SubwordDictionary
from nat_ctc.plugin.fertility import NatFertilityModel, load_origins
from nat_ctc.plugin.generator import DECODING_FLAGS, Generator, given, refuse
from nat_ctc.plugin.model import Cost, NatCtcModel
from nat_ctc.plugin.optimizer import FairseqMuon
from nat_ctc.plugin.teacher import use_fused_dropout
from nat_ctc.text.segments import Segmenter
from nat_ctc.training.muon import mark_hidden_matrices
from nat_ctc.training.objective import Objective
from nat_ctc.training.precision import autocast

logger = logging.getLogger(__name__)


def _fingerprint(source: Dictionary, target: Dictionary) -> str:
    return hashlib.sha256("\n".join(source.symbols + target.symbols).encode()).hexdigest()


@register_task("nat_translation", dataclass=NatTranslationConfig)
class NatTranslationTask(TranslationTask):
    """fairseq's translation task with raw text in and out, mixed precision and CTC decoding."""

    cfg: NatTranslationConfig

    def __init__(self, cfg: NatTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        if cfg.bf16:
            raise ValueError("In fairseq, --bf16 switches on TPU mode. Use --precision bf16.")
        if cfg.load_alignments:
            raise ValueError("--load-alignments has no effect on the nat_translation task. Leave it out.")
        if cfg.best_checkpoint_metric in ("bleu", "chrf"):
            if not cfg.maximize_best_checkpoint_metric:
                raise ValueError(
                    "The best checkpoint would have the lowest score. Add --maximize-best-checkpoint-metric."
                )
            cfg.eval_bleu = True
        if cfg.num_batch_buckets:
            raise ValueError("--num-batch-buckets is for TPUs, and does not apply to nat_translation. Leave it out.")
        check_shares(cfg, "glossary_rate")
        self._input = inference.protect_input_file(cfg)
        # Taken now: generation adds words to a plain dictionary.
        self._vocabulary = _fingerprint(src_dict, tgt_dict)
        for other in cfg.data.split(os.pathsep)[1:]:
            files = (str(Path(other, f"dict.{language}.txt")) for language in (cfg.source_lang, cfg.target_lang))
            if _fingerprint(*map(self.load_dictionary, files)) != self._vocabulary:
                raise ValueError(
                    f"{other} has other dictionaries than {cfg.data.split(os.pathsep)[0]}, so its ids mean other "
                    "pieces. Prepare it with --subwords-from."
                )
        self._languages = f"-s {cfg.source_lang} -t {cfg.target_lang}"
        self._kind: type | None = None  # of model; None for a teacher
        self._cost: Cost | None = None
        self._upsampling: int | None = None
        self._objective = Objective()
        self._has_criterion = False
        self.segmenter: Segmenter | None = None  # a plain dictionary's text is not ours to interpret
        if isinstance(src_dict, SubwordDictionary):
            languages = cfg.source_lang, cfg.target_lang
            self.segmenter = Segmenter(src_dict.subwords, languages, not cfg.no_placeholders, bool(cfg.glossary_rate))
        if cfg.glossary_rate and not (self.segmenter and self.segmenter.placeholders):
            raise ValueError("--glossary-rate needs placeholders, and so a data folder from nat-ctc prepare.")
        self._batched: dict[LanguagePairDataset, Batches] = {}

    @classmethod
    def load_dictionary(cls, filename: str) -> Dictionary:
        path = Path(filename)
        if not (path.parent / folders.MANIFEST).exists():
            return Dictionary.load(filename)
        folders.read_manifest(path.parent, "data")
        return SubwordDictionary(path)

    def build_bpe(self, args: Any) -> Any:
        self._refuse_if_built_in("--bpe", args)
        return super().build_bpe(args)

    def build_tokenizer(self, args: Any) -> Any:
        self._refuse_if_built_in("--tokenizer", args)
        return super().build_tokenizer(args)

    def _refuse_if_built_in(self, flag: str, args: Any) -> None:
        if args is not None and isinstance(self.src_dict, SubwordDictionary):
            raise ValueError(f"This data folder reads and writes raw text by itself. Leave {flag} out.")

    def state_dict(self) -> dict[str, Any]:
        return {
            "format": checkpoints.FORMAT,
            "vocabulary": self._vocabulary,
            "languages": self._languages,
            "placeholders": self.segmenter is not None and self.segmenter.placeholders,
            "hints": self.segmenter is not None and self.segmenter.hints,
            "subwords": self.segmenter and self.segmenter.subwords.model,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict.get("format", 0) > checkpoints.FORMAT:
            raise ValueError("The checkpoint is from a newer nat-ctc. Upgrade nat-ctc.")
        if state_dict.get("vocabulary", self._vocabulary) != self._vocabulary:
            raise ValueError(
                f"The dictionaries in {self.cfg.data} are not those that the checkpoint was trained with. "
                "Use the data folder of its training, or prepare one with --subwords-from CHECKPOINT."
            )
        if (trained := state_dict.get("languages", self._languages)) != self._languages:
            raise ValueError(f"The checkpoint was trained with {trained}, not {self._languages}. Add those flags.")
        if self.segmenter is not None:  # an ensemble uses them if all of its models have learnt them
            self.segmenter.placeholders &= state_dict.get("placeholders", False)
        elif state_dict.get("placeholders") and not self.cfg.no_placeholders:
            raise ValueError(
                f"The checkpoint has learnt placeholders, which {self.cfg.data} cannot give it. Prepare the data with "
                "nat-ctc prepare --subwords-from CHECKPOINT, or add --no-placeholders to do without them."
            )

    def fit_upsampling(self) -> int:
        """The smallest factor that fits nearly all training pairs."""
        self.load_dataset(self.cfg.train_subset, combine=True)
        return survey(self.datasets.pop(self.cfg.train_subset)).smallest_factor()

    def _prepare_training(self, cfg: Any) -> None:
        """Check the checkpoint that training goes on from, and take from it what the model's `cfg` leaves open."""
        flags = section(self.cfg, "checkpoint")
        if isinstance(cfg, DictConfig) and (criterion := section(self.cfg, "criterion")) is not None:
            OmegaConf.set_struct(cfg, False)  # under hydra, a model has only its own flags
            cfg.criterion = criterion._name
        if flags is None or (path := checkpoints.restored_checkpoint(flags)) is None:
            return
        state = checkpoints.read_checkpoint(path)
        # Training may go on with another language pair, but not with another vocabulary.
        fresh: dict[str, Any] = {"languages": self._languages}
        if self.segmenter and flags.finetune_from_model and path == Path(flags.finetune_from_model):
            fresh["placeholders"] = True  # which it can learn now
        self.load_state_dict(state.get("task_state", {}) | fresh)
        if getattr(cfg, "upsampling", None) is None and (trained := checkpoints.model_flags(state).get("upsampling")):
            cfg.upsampling = trained  # the weights fix it, whatever the data now is

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        if not from_checkpoint:
            self._prepare_training(cfg)
        model = super().build_model(cfg, from_checkpoint)
        mark_hidden_matrices(model)
        if isinstance(model, NatCtcModel):
            self._kind, self._cost = type(model), model.cost
            self._upsampling = model.translator.config.upsampling if model.is_upsampling_ctc else None
        elif not from_checkpoint:
            use_fused_dropout(model)
        return model

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        criterion = super().build_criterion(cfg, *args, **kwargs)
        if isinstance(criterion, TokenCriterion) and self._kind is None:
            raise ValueError(f"--criterion {cfg._name} goes only with the {cfg._name}_* architectures.")
        if isinstance(criterion, NatCtcCriterion):
            self._objective = criterion.objective
        self._has_criterion = True
        return criterion

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any) -> None:
        self._batched.pop(self.datasets.get(split), None)
        super().load_dataset(split, epoch, combine, **kwargs)
        if self._upsampling is not None and split == self.cfg.train_subset and self.datasets[split].tgt is not None:
            spacing = self._objective.spacing
            aligned = survey(self.datasets[split]).aligned(self._upsampling, spacing)
            flags = f"--upsampling {self._upsampling}" + (f" and --spacing {spacing}" if spacing else "")
            logger.log(
                logging.INFO if aligned.all() else logging.WARNING,
                f"At {flags}, {(~aligned).sum():,} of {len(aligned):,} training pairs checked have no alignment. "
                "Such pairs teach nothing, and the log counts them as 'unaligned'.",
            )

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        split = next((name for name, loaded in self.datasets.items() if loaded is dataset), None)
        is_training = self._has_criterion and split == self.cfg.train_subset
        # fairseq caches an iterator for each dataset object, so a split must keep its wrapper.
        if (batches := self._batched.get(dataset)) is None:
            needs_origins = (
                split is not None and self._has_criterion and issubclass(self._kind or object, NatFertilityModel)
            )
            segmenter = self.segmenter if is_training and self.segmenter and self.segmenter.placeholders else None
            batches = Batches(
                dataset,
                self._cost and Cost(*(part * self._objective.views for part in self._cost)),
                Augmentation.of(dataset, segmenter, self.cfg.glossary_rate) if segmenter else None,
                load_origins(self.cfg, str(split), dataset) if needs_origins else None,
                is_bounded=self._has_criterion or self.segmenter is None,
            )
        if split is not None:
            self._batched[dataset] = batches
        if not is_training:  # a worker takes longer to hand over such a batch than this process to make it
            kwargs["num_workers"] = 0
        elif kwargs.get("num_workers"):
            batches.share_epoch()
        if (flags := section(self.cfg, "dataset")) is not None and (flags.num_shards, flags.shard_id) != (1, 0):
            if self._has_criterion or split is None or not 0 <= flags.shard_id < flags.num_shards:
                raise ValueError("--num-shards is for fairseq-generate, with a --shard-id from 0 to one less.")
            kwargs |= {"num_shards": flags.num_shards, "shard_id": flags.shard_id}  # which fairseq itself ignores
        return super().get_batch_iterator(batches, *args, **kwargs)

    def build_generator(self, models: Any, args: Any, *more: Any, **kwargs: Any) -> Any:
        if not any(isinstance(model, NatCtcModel) for model in models):
            refuse(given(self.cfg, DECODING_FLAGS), "an autoregressive model")
            generator = super().build_generator(models, args, *more, **kwargs)
        elif len(set(map(type, models))) > 1:
            raise ValueError("An ensemble in --path cannot mix kinds of model.")
        elif kwargs.get("prefix_allowed_tokens_fn") is not None:
            raise ValueError("prefix_allowed_tokens_fn does not apply to a nat_* model. Leave it out.")
        else:
            generator = Generator(models, args, self)
        generator.flags = args
        return generator

    def inference_step(
        self, generator: Any, models: Any, sample: Any, prefix_tokens: Any = None, constraints: Any = None
    ) -> Any:
        generate = partial(
            super().inference_step, generator, models, prefix_tokens=prefix_tokens, constraints=constraints
        )
        flags = getattr(generator, "flags", None)
        is_forced = prefix_tokens is not None or constraints is not None or getattr(flags, "score_reference", False)
        if self.segmenter is not None and not is_forced:
            return inference.generate_by_segment(generate, sample, self, generator, models[0])
        found = generate(sample)
        if getattr(flags, "print_alignment", None):
            rows = inference.rows_of(sample["net_input"]["src_tokens"])
            inference.add_links(found, [inference.word_numbers(self.src_dict, row) for row in rows], self.tgt_dict)
        return found

    def train_step(
        self, sample: Any, model: Any, criterion: Any, optimizer: Any, update_num: int, ignore_grad: bool = False
    ) -> Any:
        sample = sample | {"update": update_num, "is_dummy": ignore_grad}
        weight = next(model.parameters())
        if isinstance(optimizer, AMPOptimizer) or weight.dtype != torch.float32:  # --amp or --fp16
            return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)
        model.train()
        model.set_num_updates(update_num)
        with autocast(str(self.cfg.precision), weight.device):
            loss, sample_size, logging_output = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, logging_output

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        precision = str(self.cfg.precision) if isinstance(optimizer, FairseqMuon) else "fp32"
        if isinstance(optimizer, AMPOptimizer):
            # fairseq unscales the gradients of torch's optimiser and steps with its wrapper, which unscales them again.
            optimizer.scaler.step(optimizer.optimizer)
            optimizer.scaler.update()
        else:
            with autocast(precision, next(model.parameters()).device):
                super().optimizer_step(optimizer, model, update_num)
        if self._cost is not None:
            model.prior.update()

    def valid_step(self, sample: Any, model: Any, criterion: Any) -> Any:
        loss, sample_size, logged = FairseqTask.valid_step(self, sample, model, criterion)
        if self.cfg.eval_bleu:
            logged |= validation.statistics(self, self.inference_step(self.sequence_generator, [model], sample), sample)
        return loss, sample_size, logged

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        FairseqTask.reduce_metrics(self, logging_outputs, criterion)
        validation.log_scores(logging_outputs)
