"""Options that several subcommands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

PATH = "<path>"  # for an option that may be repeated, where typer would show its Python type
CORPUS_HELP = "multi30k, which is downloaded, or a folder with train, valid and test files for each language."
Source = Annotated[
    str | None,
    Option("--source-lang", "-s", help="Source language. Default: en for en-de, else the one that is not en."),
]
Target = Annotated[str | None, Option("--target-lang", "-t", help="Target language. Default: the other one.")]
Data = Annotated[Path | None, Option(help="The data folder of the training, for a checkpoint from 0.5 or earlier.")]
Mono = Annotated[
    list[Path] | None, Option(metavar=PATH, help="Further source-language text for the teacher. May be repeated.")
]
Model = Annotated[Path | None, Option(help="A folder from nat-ctc export. Default: the English-German demo.")]
Arpa = Annotated[Path | None, Option(help="An n-gram model over the translator's subwords.")]
ArpaWeight = Annotated[float | None, Option(help="Its weight. nat-ctc tune finds the best.")]
LengthBonus = Annotated[float | None, Option(help="Nats for each token, in a search with a language model or a graph.")]
DataArgument = Annotated[Path, Argument(help="A data folder from nat-ctc prepare.")]


class Precision(StrEnum):
    int8 = "int8"
    fp32 = "fp32"
