"""Write small corpora in each format, and read them back."""

import csv
import io
import json
from xml.sax.saxutils import escape

from nat_ctc_data_prep.corpus import read_corpus

LANGUAGES = "en", "de"


def table(rows, **options):
    csv.writer(stream := io.StringIO(), **options).writerows(rows)
    return stream.getvalue()


def tmx(units, prologue=""):
    return f'{prologue}<tmx version="1.4"><header/><body>\n{units}</body></tmx>'


def unit(source, target, languages=("en-US", "DE")):
    variants = (
        f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>'
        for code, text in zip(languages, (source, target), strict=True)
    )
    return f"<tu>{''.join(variants)}</tu>\n"


def xliff(pairs, source="en-GB", target="de"):
    units = "".join(
        f"<trans-unit><source>{escape(a)}</source><target>{escape(b)}</target>"
        "<alt-trans><target>no</target></alt-trans></trans-unit>"
        for a, b in pairs
    )
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">'
        f'<file source-language="{source}" target-language="{target}">'
        f"<body><group>{units}</group></body></file></xliff>"
    )


def xliff_2(segments):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de-AT">'
        f"<file><unit>{segments}</unit>"
        '<unit translate="no"><segment><source>x</source></segment></unit></file></xliff>'
    )


def po(pairs, language="de_DE"):
    entries = (
        f"msgid {json.dumps(a, ensure_ascii=False)}\nmsgstr {json.dumps(b, ensure_ascii=False)}\n" for a, b in pairs
    )
    return "\n".join([f'msgid ""\nmsgstr ""\n"Language: {language}\\n"\n', *entries])


def pairs_of(tmp_path, name, content, languages=LANGUAGES):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_corpus(tmp_path / name, languages))
