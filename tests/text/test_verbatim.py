from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nat_ctc.text.augmentation import training_pair
from nat_ctc.text.lines import normalise, visible
from nat_ctc.text.segments import MOST_TOKENS, Segmenter
from nat_ctc.text.subwords import PLACEHOLDERS, UNK, Subwords
from nat_ctc.text.translations import Translation, copy_of, join
from nat_ctc_data_prep import grammar

SUBWORDS = Subwords.train([line for pair in grammar.pairs(300) for line in pair] + ["0123456789 π (!?)"], 600)
SEGMENTER = Segmenter(SUBWORDS, ("en", "en"), placeholders=True)
FACTS = [
    *["6e23", "1.5e-10", "10^6", ".5", "1\u00a0000", "9f86d08", "123e4567-e89b-12d3-a456-426614174000", "%Y-%m-%d"],
    *["https://example.org/@40.7,-74.0,15z?q=a,+b", "sean.o'brien@example.com", "%.*f", "$name"],
    *["5", "1177", "3.14", "1,000,000", "-7", "10:30", "2014-05-03", "$5.50", "50%", "½", "５", "A320", "v1.2.3"],
    *["https://example.org/a_(b)?c=1&d=%20#e", "www.example.com", "example.co.uk/x", "jörg.k+1@example.de", "@name"],
    *["🙂", "👨‍👩‍👧", "🇩🇪", "1️⃣", "👍🏽", "❤️", "€", "Αλέξανδρος Παππάς", "Москва", "北京", "Łukasz", "नमस्ते", "مرحبا"],
    *["%s", "%1$d", "%(name)s", "%.2f", "%name%", "{name}", "{}", "{0:>5}", "{{ limit }}", "${HOME}", "&amp;"],
    *["4111 1111 2222 3333", "+1 (555) 010-0199", "DE89 3704 0044 0532", "20 €", "20°C", "50 %", "5G", "[1]", "%NAME"],
    *["WWW.EXAMPLE.COM", "Example.Com", "photo.JPG", "/usr/local/bin", "~/.config/a.b", "C:\\Users\\me", "src/a.rs"],
    *["Acme CloudSync", "iPhone", "snake_case", "--dry-run", "-v", "os.getcwd()", "AT&T", "C++", "=>", "§", "NSA"],
    *["+44 (0)20 7946 0958", "1-800-FLOWERS", "GB29 NWBK 6016 1331", "**** **** 1234", "2001:db8::1", "0xFF"],
    *["00:1A:2B:3C:4D:5E", "CVE-2021-44228", "2.5x3.5", "5 mg", "10 µg", "50 km/h", "12 m²", "p=0.5", "m[i][j]", "->"],
    *["%Lf", "%jd", "%'d", "%<PRIu64>", "<%= name %>", "[[name]]", ":name", ":tada:", "$(HOME)", "$HOME/bin"],
    *["os.path.join", "std::vector", "app.maxSize", ".gitignore", "*.py", "--file=FILE"],
]


def segment(line):
    [[found]] = SEGMENTER.split([line])
    return found


def text(found, translation):
    return join(SEGMENTER, [found], [[Translation(translation, 0.0, [0.0] * len(translation))]])[0].text


@pytest.mark.parametrize("fact", FACTS)
def test_a_verbatim_item_is_one_span_in_any_context(fact):
    for line in (f"The dog sees {fact} today.", f"The dog sees {fact}.", f"a dog ({fact}), a cat", fact):
        assert [span.text for span in segment(line).spans] == [fact]


@pytest.mark.parametrize(
    "line",
    [
        "The König’s “dog” – e.g. at 'home'…",
        "at home.then",
        "a dog-cat - and so on; (a cat) I do",
    ],
)
def test_ordinary_text_has_no_span(line):
    assert not segment(line).spans


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(FACTS), max_size=12),
    st.lists(st.integers(UNK, len(SUBWORDS) - 1) | st.sampled_from(PLACEHOLDERS), max_size=20),
)
def test_every_span_reaches_the_output_whatever_the_model_says(facts, translation):
    found = segment(" dog ".join(facts))
    output = text(found, translation)
    assert all(output.count(fact) >= facts.count(fact) for fact in facts)


def test_spans_follow_their_placeholders_and_gain_no_digit():
    found, space = segment("The dog sees 5 cats and 70 men."), SUBWORDS.space
    [der], [hund], zero = *SUBWORDS.encode(["der", "Hund"]), SUBWORDS.spellings.index("0")
    first, second = PLACEHOLDERS[:2]
    assert text(found, [space, second, der, space, first, space, first]) == "70 der 5"
    assert text(found, [space, first, zero, hund, space, second]) == "5 0 Hund 70"
    assert text(found, [der, space, first, second]) == "der 5 70"
    assert text(found, [der, space, first, SUBWORDS.spellings.index(","), second]) == "der 5, 70"


def test_only_missing_spans_are_inserted():
    space, (zero, one, *_) = SUBWORDS.space, PLACEHOLDERS
    [spelt, [hund]] = SUBWORDS.encode(["der 5", "Hund"])
    assert text(segment("the 5"), spelt) == "der 5"
    assert text(segment("the dog 5 dog dog dog."), [hund, hund, hund, space, hund]) == "Hund Hund Hund 5 Hund"
    five = segment("1 dog 2 dog 3 dog 4 dog 5")  # the first and the last share a placeholder
    assert text(five, [symbol for at in (1, 2, 3, 0) for symbol in (hund, space, PLACEHOLDERS[at])]).endswith(
        "4 Hund 5"
    )
    left, right, digit = (SUBWORDS.spellings.index(sign) for sign in "()0")
    assert text(segment("7 dog 8"), [hund, space, left, zero, right, space, one, digit]) == "Hund (7) 8 0"


def test_a_model_without_placeholders_takes_any_space():
    assert Segmenter(SUBWORDS, ("en", "de"), False).split(["We chose plan B\u00a0. Then we left."])[0][0].ids


def test_a_span_that_was_left_out_goes_where_it_was():
    [translation] = SUBWORDS.encode(["Der Hund sieht eine Katze."])
    for line, expected in [
        ("🙂 The dog sees a cat.", "🙂 Der Hund sieht eine Katze."),
        ("The dog sees 🙂 a cat.", "Der Hund 🙂 sieht eine Katze."),
        ("The dog sees a cat 🙂.", "Der Hund sieht eine Katze 🙂."),
        ("The dog sees a cat🙂", "Der Hund sieht eine Katze. 🙂"),
    ]:
        assert text(segment(line), translation) in (expected, expected.replace("🙂 sieht", "sieht 🙂"))


@given(
    st.lists(st.sampled_from([*FACTS, "dog", "The cat.", "A", "a,", "x" * 300, "Why?"]), max_size=200)
    | st.lists(st.text())
)
def test_segments_are_short_and_lose_nothing(words):
    line = normalise(" ".join(words))
    [segments] = SEGMENTER.split([line])
    assert all(len(found.ids) <= MOST_TOKENS for found in segments)
    [joined] = join(SEGMENTER, segments, [[copy_of(found)] for found in segments])
    assert [*filter(str.isalnum, joined.text.upper())] == [*filter(str.isalnum, visible(line).upper())]


def test_sentences():
    [segments] = SEGMENTER.split(['Mr. King is approx. ten. "Why?" See www.a.org/b?c=1. 🙂'])
    assert [text(found, found.ids) for found in segments] == [
        "Mr. King is approx. ten.",
        '"Why?"',
        "See www.a.org/b?c=1.",
        "🙂",
    ]


def test_nbest_alternatives_change_the_segment_that_costs_least():
    [segments] = SEGMENTER.split(["The dog. The cat."])
    words = dict(zip("abcd", SUBWORDS.encode(["der", "die", "Hund", "Katze"]), strict=True))
    options = [
        [Translation(words[key], score, [0.0] * 9) for key, score in row]
        for row in ((("a", -1), ("b", -5)), (("c", -2), ("d", -3)))
    ]
    found = join(SEGMENTER, segments, options, nbest=3, length_penalty=0)
    assert [(each.text, each.score) for each in found] == [
        ("der Hund", -3),
        ("der Katze", -4),
        ("die Hund", -7),
    ]


def test_training_uses_placeholders_only_for_spans_on_both_sides():
    source, target = training_pair(
        SEGMENTER, "2 dogs, 1,000 cats, 7 men.", "7 Männer, zwei Hunde, 1.000 Katzen.", Random(0)
    )
    thousand, seven = (symbol for symbol in source if symbol in PLACEHOLDERS)
    assert [symbol for symbol in target if symbol in PLACEHOLDERS] == [seven, thousand]
    assert SUBWORDS.decode(source).startswith("2 dogs")
    practice = [training_pair(SEGMENTER, "a hotel", "ein Hotel", Random(seed)) for seed in range(400)]
    assert {source[-1] for source, target in practice if source[-1] == target[-1] < 260} == set(PLACEHOLDERS[4:])
