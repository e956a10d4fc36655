"""The API answers as LibreTranslate's does, with the library's translations."""

import copy
import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from libretranslatepy import LibreTranslateAPI

from nat_ctc import Translator
from nat_ctc.documents.html import translate_html
from nat_ctc.server.models import BEAM, Models
from nat_ctc.server.schema import FORM, MULTIPART

TEXTS = ["A dog runs.", "", "The café is open.\n\n  Two men sit outside. They talk.\n", "Press <b>Save</b> & wait."]


def relabelled(model, source, target):
    other = copy.copy(model)
    other.source, other.target = source, target
    other.text = lambda texts: [f"{source} {target}"] * len(texts)
    return other


def test_a_libretranslate_client_works(start, translator):
    server = start(api_key="sésame")
    client = LibreTranslateAPI(server.url, "sésame")
    assert [client.translate(text, "en", "de") for text in TEXTS] == translator.translate(TEXTS)
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]
    for key in (None, "", "sesame"):
        with pytest.raises(HTTPError, match="403") as refusal:
            LibreTranslateAPI(server.url, key).translate("A dog.", "en", "de")
        assert "API key" in json.load(refusal.value)["error"]
    assert server.call("/health") == (200, {"status": "ok"})


def test_a_list_gives_a_list(server, translator):
    assert server.translate(TEXTS, api_key=None) == (200, {"translatedText": translator.translate(TEXTS)})
    assert server.translate([]) == (200, {"translatedText": []})


def test_forms_and_query_strings(server, translator):
    fields = {"q": "The café is open.", "source": "en", "target": "de"}
    parts = [f'--x\r\nContent-Disposition: form-data; name="{n}"\r\n\r\n{value}\r\n' for n, value in fields.items()]
    expected = 200, {"translatedText": translator.translate([fields["q"]])[0]}
    assert server.call("/translate", f"{''.join(parts)}--x--\r\n".encode(), f"{MULTIPART}; boundary=x") == expected
    assert server.call("/translate", "q=The café is open.&source=en&target=de&format=".encode(), FORM) == expected
    assert server.call(f"/translate?{urlencode(fields)}", b"") == expected
    several = urlencode(fields | {"q": TEXTS}, doseq=True)
    assert server.call("/translate", several, FORM) == (200, {"translatedText": translator.translate(TEXTS)})


def test_html_is_translated_as_a_document(server, translator):
    pages = ['<p class="a">A <b>dog</b> runs &amp; jumps.</p>', '<img alt="A red car"><script>run("a dog")</script>']
    expected = translate_html(pages, translator.translate_marked, ("en", "de"))
    assert expected != translator.translate(pages)
    answer = {"translatedText": expected, "alternatives": [[], []]}
    assert server.translate(pages, format="html", alternatives=2) == (200, answer)


def test_alternatives_are_the_beams_other_translations(server, translator):
    text = "Two men are sitting on a bench in the park."
    [best] = translator.translate([text])
    [candidates] = Translator(beam=BEAM, threads=1).candidates([text], BEAM)
    others = [each for each in dict.fromkeys(candidate.text for candidate in candidates) if each != best]
    assert len(others) > 2
    assert server.translate(text, alternatives=2) == (200, {"translatedText": best, "alternatives": others[:2]})
    _, answer = server.translate([text, "", f"{text}\n\n{text}"], alternatives=1000)
    assert answer["alternatives"] == [others, [], [f"{other}\n\n{other}" for other in others]]


def test_the_languages_choose_the_model(start, demo):
    pairs = ("en", "de"), ("fr", "de"), ("en", "pt-BR")
    server = start(*(relabelled(demo, *pair) for pair in pairs))
    assert server.translate("x", source="fr-CA", target="de_AT")[1] == {"translatedText": "fr de"}
    detected = {"language": "en", "confidence": 0}
    assert server.translate("x", source="auto", target="pt")[1]["detectedLanguage"] == detected
    assert server.translate(["x", "y"], source="auto", target="pt")[1]["detectedLanguage"] == [detected] * 2
    status, answer = server.translate("x", source="auto")
    assert status == 400 and "several models" in answer["error"]
    targets = {language["code"]: language["targets"] for language in server.call("/languages")[1]}
    assert targets == {"en": ["de", "pt-BR"], "fr": ["de"], "de": [], "pt-BR": []}
    with pytest.raises(ValueError, match="Two models translate en to de"):
        Models([demo, relabelled(demo, "en", "de")])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"q": None}, "missing q parameter"),
        ({"source": ""}, "missing source parameter"),
        ({"q": ["a", 1]}, "q must be a string or a list of strings"),
        ({"q": "\ud800"}, "Invalid JSON"),
        ({"target": "fr"}, "en to fr is not supported. This server translates en to de"),
        ({"target": "no such_thing@.\0"}, "is not supported"),
        ({"format": "pdf"}, "format: .*'text' or 'html'"),
        ({"alternatives": -1}, "alternatives: .* 0"),
    ],
)
def test_an_invalid_field_is_named(server, fields, cause):
    status, answer = server.translate(**{"q": "A dog."} | fields)
    assert status == 400 and re.search(cause, answer["error"])


@pytest.mark.parametrize(
    ("body", "content_type", "cause"),
    [
        (b"{", "application/json", "Invalid JSON"),
        (b"[]", "application/json", "must be an object"),
        (b"[" * 100_000, "application/json", "Invalid JSON"),
        (b"q=%FF&source=en&target=de", FORM, "not UTF-8"),
        (b"no parts", f"{MULTIPART}; boundary=x", "multipart"),
    ],
    ids=["cut", "array", "deep", "bytes", "parts"],
)
def test_an_unreadable_body_is_refused(server, body, content_type, cause):
    status, answer = server.call("/translate", body, content_type)
    assert status == 400 and cause in answer["error"]


def test_wrong_paths_and_methods_get_json(server):
    assert server.call("/nothing") == (404, {"error": "Not Found"})
    assert server.call("/translate") == (405, {"error": "Method Not Allowed"})


def test_concurrent_and_long_requests_get_the_librarys_answers(server, translator, monkeypatch):
    monkeypatch.setattr("nat_ctc.server.models._SLICE_CHARACTERS", 300)
    texts = [f"The {'big ' * (number % 5)}house has {number} windows." for number in range(80)]
    texts.append("\n".join(texts))
    with ThreadPoolExecutor(16) as pool:
        answers = [answer["translatedText"] for _, answer in pool.map(server.translate, texts)]
    assert answers == translator.translate(texts)


def test_openapi_describes_routes_that_exist(server):
    _, description = server.call("/openapi.json")
    references = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(description)))
    assert references == set(description["components"]["schemas"])
    assert description["components"]["schemas"]["TranslateRequest"]["required"] == ["q", "source", "target"]
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            assert str(server.call(path, b"" if method == "post" else None)[0]) in operation["responses"]


def test_the_page_may_load_nothing_else(server):
    with urlopen(server.url) as response:
        page = response.read().decode()
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "<textarea" in page and not re.search(r"src=|href=|url\(|://|innerHTML", page)
