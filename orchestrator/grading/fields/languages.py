"""Month names and small numbers in languages other than English, all without accents."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class _Language(NamedTuple):
    common: str
    """Words that give the language away. Without them "due" and "once" would be numbers in English."""
    numbers: str
    """From 1. A slash separates spellings."""
    tens: str
    """From 30 to 100."""
    months: str


_LANGUAGES = (
    _Language(
        "und fur bitte ich wir ist nicht mit uhr personen stuck",
        "eins/ein/eine/einen zwei drei vier funf sechs sieben acht neun zehn elf zwolf dreizehn vierzehn "
        "funfzehn sechzehn siebzehn achtzehn neunzehn zwanzig",
        "dreissig vierzig funfzig sechzig siebzig achtzig neunzig hundert",
        "januar/janner februar marz/maerz/mrz april mai juni juli august september oktober/okt november "
        "dezember/dez",
    ),
    _Language(
        "je nous vous avec une bonjour merci personnes heures",
        "un/une deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize "
        "dix-sept dix-huit dix-neuf vingt",
        "trente quarante cinquante soixante soixante-dix quatre-vingts quatre-vingt-dix cent",
        "janvier/janv fevrier/fevr mars avril/avr mai juin juillet/juil aout septembre octobre novembre "
        "decembre",
    ),
    _Language(
        "para por una hola gracias personas quiero necesito somos",
        "uno/un/una dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince "
        "dieciseis diecisiete dieciocho diecinueve veinte",
        "treinta cuarenta cincuenta sesenta setenta ochenta noventa cien",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    ),
    _Language(
        "il sono vorrei grazie buongiorno persone alle siamo tavolo",
        "uno/un/una due tre quattro cinque sei sette otto nove dieci undici dodici tredici quattordici "
        "quindici sedici diciassette diciotto diciannove venti",
        "trenta quaranta cinquanta sessanta settanta ottanta novanta cento",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    ),
    _Language(
        "uma nao ola obrigado obrigada pessoas quero preciso gostaria",
        "um/uma dois/duas tres quatro cinco seis sete oito nove dez onze doze treze catorze quinze "
        "dezesseis dezessete dezoito dezenove vinte",
        "trinta quarenta cinquenta sessenta setenta oitenta noventa cem",
        "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    ),
    _Language(
        "het voor ik wij graag niet uur bedankt",
        "een twee drie vier vijf zes zeven acht negen tien elf twaalf dertien veertien vijftien zestien "
        "zeventien achttien negentien twintig",
        "dertig veertig vijftig zestig zeventig tachtig negentig honderd",
        "januari februari maart april mei juni juli augustus september oktober november december",
    ),
)
_ENGLISH_MONTHS = (
    "january/jan february/feb march/mar april/apr may june/jun july/jul august/aug september/sept/sep "
    "october/oct november/nov december/dec"
)


def _numbered(names: str, first: int = 1, step: int = 1) -> dict[str, int]:
    places = enumerate(names.split())
    return {name: first + place * step for place, spellings in places for name in spellings.split("/")}


MONTHS = {
    name: month
    for names in (*(language.months for language in _LANGUAGES), _ENGLISH_MONTHS)
    for name, month in _numbered(names).items()
}
ENGLISH_MONTHS = [names.partition("/")[0] for names in _ENGLISH_MONTHS.split()]
_NUMBERS = [
    (set(language.common.split()), _numbered(language.numbers) | _numbered(language.tens, 30, 10))
    for language in _LANGUAGES
]
_WORD = re.compile("[a-z]+(?:-[a-z]+)*")
_HAN_DIGITS = _numbered("一 二/两/兩 三 四 五 六 七 八 九")
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000}
_HAN_NUMBER = re.compile(f"[{''.join([*_HAN_DIGITS, *_HAN_UNITS])}]{{1,8}}")


def foreign_numbers(plain: str) -> Iterator[int]:
    """The number words in folded, unaccented text, of the languages that it shows signs of."""
    present = set(_WORD.findall(plain))
    for common, numbers in _NUMBERS:
        if not common.isdisjoint(present):
            yield from (numbers[word] for word in present & numbers.keys())


def han_in_digits(text: str) -> str:
    return text if text.isascii() else _HAN_NUMBER.sub(_han_number, text)


def _han_number(run: re.Match[str]) -> str:
    total = digit = 0
    for character in run[0]:
        if character in _HAN_UNITS:
            total, digit = total + (digit or 1) * _HAN_UNITS[character], 0
        else:
            digit = digit * 10 + _HAN_DIGITS[character]
    return str(total + digit)
