"""Rapid Automatic Keyword Extraction (Rose, Engel, Cramer and Cowley, 2010)."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain

ENGLISH_STOP_WORDS = """
a about above across after again against all almost along already also although always am among an
and another any anyone anything are aren't around as at be became because become been before behind
being below beside between beyond both but by can can't cannot could couldn't did didn't do does
doesn't doing don't done down during each either else enough even ever every few for from further
had hadn't has hasn't have haven't having he her here hers herself him himself his how however i i'm
i've if in inside instead into is isn't it it's its itself just least less many may me might more
most much must my myself near neither never no nor not nothing now of off often on once only onto or
other others otherwise ought our ours ourselves out over own per perhaps quite rather same several
shall she should shouldn't since so some someone something sometimes still such than that that's the
their theirs them themselves then there therefore these they they're this those though through
throughout thus to together too toward towards under unless until up upon us very via was wasn't we
we're well were weren't what whatever when whenever where whereas wherever whether which while who
whoever whom whose why will with within without won't would wouldn't yet you you're your yours
yourself
"""

# Python's \w leaves out the combining marks, in which many scripts write their vowels.
_LETTER = r"[\w\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0e4e]"
# A word, or else a mark that ends a phrase. A line break is one.
_TOKEN = re.compile(rf" *+(?:({_LETTER}++(?:['-]{_LETTER}++|[.,](?<=\d.)\d++)*+)|[\S\n]|$)")


class Rake:
    def __init__(self, stop_words: Iterable[str] | None = None) -> None:
        words = ENGLISH_STOP_WORDS.split() if stop_words is None else stop_words
        self._ends = {"", *map(_plain, words)}

    def keywords(self, text: str) -> list[str]:
        """The phrases between stop words and punctuation, in lower case, the best first.

        A word scores the mean length of the phrases that it is in, and a phrase the sum of its
        words. Of two that tie, the earlier comes first.
        """
        phrases: list[list[str]] = []
        phrase: list[str] = []
        for word in _TOKEN.findall(_plain(text)):
            if word in self._ends:
                phrase = []
                continue
            if not phrase:
                phrases.append(phrase)
            phrase.append(word)
        words = list(chain.from_iterable(phrases))
        # Where no word comes twice, as in most short texts, the longer phrase scores higher.
        if len(set(words)) == len(words):
            return list(map(" ".join, sorted(phrases, key=len, reverse=True)))

        degree: Counter[str] = Counter()
        for phrase in phrases:
            for word in phrase:
                degree[word] += len(phrase)
        frequency = Counter(words)
        scores = {" ".join(p): sum([degree[word] / frequency[word] for word in p]) for p in phrases}
        return sorted(scores, key=scores.__getitem__, reverse=True)


def _plain(text: str) -> str:
    return text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
