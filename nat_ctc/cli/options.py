"""Options that several subcommands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _import_user_dir(folder: Path | None) -> Path | None:
    """Import --user-dir as fairseq does, so that the models and criteria that it registers can be loaded."""
    if folder is not None:
        from argparse import Namespace

        from fairseq.utils import import_user_module

        import_user_module(Namespace(user_dir=str(folder)))
    return folder


PATH = "<path>"  # the metavar of repeatable options, for which typer would show the Python type
CORPUS_HELP = "multi30k, which is downloaded, or a folder with train, valid and test files for each language."
Source = Annotated[
    str | None,
    Option("--source-lang", "-s", help="Source language. Default: en for en-de, else the one that is not en."),
]
Target = Annotated[str | None, Option("--target-lang", "-t", help="Target language. Default: the other one.")]
Data = Annotated[
    Path | None, Option(help="The training data folder. Needed only for a checkpoint from 0.5 or earlier.")
]
Mono = Annotated[
    list[Path] | None, Option(metavar=PATH, help="Further source-language text for the teacher. May be repeated.")
]
RealText = Annotated[
    list[Path] | None,
    Option(metavar=PATH, help="Target-language text, to restore letters that the teacher lacks. May be repeated."),
]
Prefix = Annotated[str | None, Option(help="A Hugging Face teacher's prompt. Default: its own.")]
Model = Annotated[Path | None, Option(help="A folder from nat-ctc export. Default: the bundled English-German one.")]
Arpa = Annotated[Path | None, Option(help="An n-gram model over the translator's subwords.")]
ArpaWeight = Annotated[float | None, Option(help="The n-gram model's weight. nat-ctc tune finds the best.")]
LengthBonus = Annotated[float | None, Option(help="Added to the score for each token, with --arpa or --graph.")]
DataArgument = Annotated[Path, Argument(help="A data folder from nat-ctc prepare.")]
UserDir = Annotated[
    Path | None, Option(exists=True, callback=_import_user_dir, help="The --user-dir of your own model or criterion.")
]


class Precision(StrEnum):
    int8 = "int8"
    fp32 = "fp32"
