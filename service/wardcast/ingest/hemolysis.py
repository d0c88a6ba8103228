"""Whether a laboratory's remarks say that this sample was hemolysed. A false yes would cast doubt on a real result."""

import re
from collections.abc import Iterable

from wardcast.record.catalog import folded, plain

LONGEST_REMARK = 4000
# An umlaut in a character set that the message does not name leaves a gap in the word.
_WORD = r"(?:\b(?:h?(?:a?e|a)|h )mol[yi](?:[sz]|tisch(?!e an|es ur)|tic\b(?! an| ur))|гемолиз|溶血)"
_MENTION = re.compile(rf"{_WORD}|^hem$")
# What the punctuation says: a pause ends a denial unless it is in a list, and a minus or a small index is no finding.
_PAUSE = re.compile(rf"(?:[,(]| -) ?(?={_WORD}(?!\w*(?:(?:, ?\w+){{0,3}},? n?or\b|, ?(?:icter|lipa?em)\w+[,)])))")
_DENIED_LIST = re.compile(r"(negative for|free of|free from|absence of|no evidence of)\b")
_NO_FINDING = re.compile(
    rf"({_WORD}(?:is|e)(?: index)?)[ :=(]{{0,4}}(?:<|≤|(?<!\+)-(?= ?(?:$|[,)/]|icter|lip)))"
    rf"|({_WORD}\w* index)[ :=]{{1,4}}\d\d? ?(?=$|,)"
)
_DENIED = re.compile(
    r"\b(no|not|non|without|nicht|kein|keine|ohne|sin|sans|pas d|sem|senza|geen|niet"
    r"|free of|free from|negative for|absence of)"
    rf"( \w+)?( (evidence|signs?) of( \w+)?|( \w+){{1,3}} or)? ?{_WORD}"
    rf"|{_WORD}\w*( index| is| was| has been)* "
    r"(no|none|not|absent|neg|negative|negativ|normal|0|nein|keine|excluded|ruled out|ausgeschlossen"
    r"|unlikely|nicht (nachweisbar|vorhanden|erkennbar))\b"
    rf"|{_WORD}\w* index( \d+){{1,2}} (normal|ok|acceptable|none|negative|within)\b"
    r"|\b(not|cannot|unlikely|nicht)( to)?( be)? "
    rf"((due|related|attribut\w+|secondary) to|(caused|explained) by|(because|a result) of|from|durch) {_WORD}"
    r"|[无未不]溶血|溶血(なし|無)"
)
_SUPPOSED = re.compile(rf"\b(if|when|rule out|exclude|in case of|falls|si)( \w+){{0,3}} {_WORD}")
_OF_ANOTHER_SAMPLE = re.compile(
    rf"\b(previous|prior|earlier|last|first|initial|original|vorherige|letzte)( \w+){{0,4}}( but is)? {_WORD}"
)
_OF_THIS_ONE_TOO = re.compile(r"\b(this|current|also|again|too|both|still|auch|erneut)\b")
_GENERAL = re.compile(rf"^(note )?{_WORD}(is|e|ed samples|ed specimens) (can|may|might|could|will|kann|falsely)\b")
_BARE_DENIAL = re.compile(r"^(none|not (seen|present|detected|observed))\b")
_INDEX = re.compile(
    rf"((serum|plasma|sample|specimen|(index|indice|degree|grade?o?) (of|de?)) )?({_WORD}\w*|h(?= ind))"
    r"( (interference|index|indice|grade?|degree|level|flag|check|presence|of|in|serum|plasma|or|qualitative))*"
)
_GRADE = re.compile(
    r"\b(pos|positi[vf]\w*|present|detected|yes|true|high|elevated|abnormal|slight\w*|mild\w*|mod|moderate\w*|marked\w*"
    r"|gross\w*|severe\w*|strong\w*|ja|leicht|massig|maessig|mittel|deutlich|stark|erhoht|vorhanden|leve|moderad[ao])\b"
)
_NO_GRADE = re.compile(r"\b(no|not|non|none|neg\w*|absent|nicht|keine?)\b")


def names_an_index(name: str) -> bool:
    """Whether a test of this name grades the sample's hemolysis, and is not a test for a hemolytic disease."""
    return bool(_INDEX.fullmatch(plain(name[:100])))


def grades_hemolysed(grade: str) -> bool:
    """For an index in words or signs, such as `moderate` or `++`."""
    words = plain(grade[:LONGEST_REMARK])
    is_graded = "+" in grade.replace("+/-", "") or _GRADE.search(words)
    return bool(is_graded and not _NO_GRADE.search(words)) or says_hemolysed([grade])


def says_hemolysed(texts: Iterable[str]) -> bool:
    """Laboratories add a general warning about hemolysis to hemolysed samples, so it counts unless it is denied."""
    sentences = [_words(sentence) for text in texts for sentence in re.split(r"[.;\n]", text[:LONGEST_REMARK])]
    mentions = [one for one in sentences if _MENTION.search(one) and not _SUPPOSED.search(one)]
    mentions = [one for one in mentions if not _is_of_another_sample(one)]
    stated = [one for one in mentions if not _DENIED.search(one)]
    is_denied = len(stated) < len(mentions) or any(map(_BARE_DENIAL.search, sentences))
    return any(not (is_denied and _GENERAL.search(one)) for one in stated)


def _words(sentence: str) -> str:
    text = " ".join(folded(sentence).split())
    return plain(_NO_FINDING.sub(r"\1\2 none ", text if _DENIED_LIST.match(text) else _PAUSE.sub(" but is ", text)))


def _is_of_another_sample(sentence: str) -> bool:
    """A repeat's remark often says why it was taken."""
    return bool(_OF_ANOTHER_SAMPLE.search(sentence)) and not _OF_THIS_ONE_TOO.search(sentence)
