"""Random ClassAd expressions in the new dialect, and two ads for them to read."""

from hypothesis import strategies

MY = """[ i = 3; r = 2.5; s = "abc"; b = true; u = undefined; l = {1, 2, 3}; e = i + 1; both = 1;
    n = [ a = 1; i = 8; up = r; mine = MY.i; theirs = TARGET.t; deep = [ z = a + e ] ];
    ads = {[a = 1], [a = 2; i = 9], [c = 3]}; big = a > 1; far = TARGET.t + nowhere + Elsewhere + e;
    loop = loop + 1; ping = pong ?: 4; pong = ping; self_or_theirs = back ]"""
TARGET = """[ t = 7; both = 2; ts = "ABC"; back = i; theirs = TARGET.s; mine = MY.both; bare = both;
    tn = [ a = 5; up = t; theirs = TARGET.i ]; across = TARGET.far; tl = {"abc", 7} ]"""

NAMES = [
    "i",
    "r",
    "s",
    "b",
    "u",
    "l",
    "e",
    "both",
    "n",
    "ads",
    "big",
    "far",
    "loop",
    "ping",
    "pong",
    "self_or_theirs",
    "t",
    "ts",
    "back",
    "theirs",
    "mine",
    "bare",
    "tn",
    "across",
    "tl",
    "nowhere",
    "I",
    "Both",
    "'i'",
    "a",
    "up",
    "deep",
    "z",
]
INTEGERS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-2",
    "5",
    "7",
    "10",
    "63",
    "64",
    "65",
    "100",
    "128",
    "-128",
    "3600",
    "90061",
    "2147483648",
    "9223372036854775807",
]
REALS = [
    "0.0",
    "-0.0",
    "0.5",
    "1.0",
    "1.5",
    "2.5",
    "-2.5",
    "3.0",
    "0.1",
    "1e-9",
    "1e10",
    "1e300",
    "-1e300",
    "123456.789",
]
STRINGS = [
    f'"{text}"'
    for text in (
        *("", " ", "a", "A", "b", "abc", "ABC", "abcabc", "a b", "a,b", "b, a ,c", "a,,b", " a, ,b; c,", ","),
        *(
            "1",
            "2",
            "-3",
            "1.5",
            "1,2,3",
            "4 -1.5",
            "1e3",
            "12x",
            "0x1f",
            "true",
            "FALSE",
            "me@here",
            "a@b@c",
        ),
        *("é", "É", r"q\"q", r"a\\b", r"a\tb", "it's"),
    )
]
VERSIONS = [
    f'"{text}"'
    for text in [
        "1.2",
        "1.10",
        "1.9",
        "1.09",
        "1.010",
        "1.00",
        "1.0",
        "000",
        "00",
        "0",
        "01",
        "9",
        "10",
        "7.x",
        "7.y",
        "1.2.3",
        "12a",
    ]
]
PATTERNS = [
    f'"{text}"'
    for text in (
        *("a", "^a", "c$", "(b)", "(a)(x)?(b)", "a|B", "[a-c]+", "b{1,2}", "[[:upper:]]", r"\\d+", "."),
        *(r"\\w\\b", "(?i)B", "a b", r"(a)bc\\1", r"\\Qa,\\E", r"c\\z", "(?<n>b)c", "a(?=b)", "a{x}", "^..$"),
        *("b*", "^", "$", ""),
    )
]
OPERATORS = [
    "||",
    "&&",
    "||",
    "&&",
    "|",
    "^",
    "&",
    "==",
    "!=",
    "=?=",
    "=!=",
    "is",
    "isnt",
    "<",
    "<=",
    ">",
    ">=",
    "<<",
    ">>",
    ">>>",
    "+",
    "-",
    "*",
    "/",
    "%",
    "+",
    "-",
    "*",
    "?:",
]

# Each letter is an argument of one kind, and those after a bar may be left out.
_SIGNATURES = {
    "x": "isUndefined isError isString isInteger isReal isBoolean isList isClassAd isAbsTime isRelTime "
    "int real bool floor ceiling ceil round size debug",
    "c": "string toLower toUpper",
    "xxx": "ifThenElse",
    "nn": "pow",
    "nq": "quantize",
    "l": "sum avg min max",
    "|cccc": "strcat",
    "s|ccc": "join",
    "|sk": "join",
    "si|i": "substr",
    "cc": "strcmp stricmp",
    "vv": "versioncmp versionGT versionGE versionLT versionLE versionEQ",
    "vvv": "version_in_range",
    "s|d": "split stringListSize stringListSum stringListAvg stringListMin stringListMax",
    "s": "splitUserName splitSlotName",
    "ss|d": "stringListMember stringListIMember stringListSubsetMatch stringListISubsetMatch "
    "stringListsIntersect",
    "xl": "member identicalMember",
    "olx": "anyCompare allCompare",
    "ps|f": "regexp",
    "pl|f": "regexpMember",
    "ps|df": "stringList_regexpMember",
    "psr|f": "regexps replace replaceAll",
    "e": "eval",
    "N": "unparse",
    "N|P": "unresolved",
    "GA": "evalInEachContext countMatches",
    "I": "interval",
    "T": "getYear getMonth getDayOfYear getDayOfMonth getDayOfWeek getDays getHours getMinutes getSeconds "
    "splitTime int real string",
    "T|F": "formatTime",
    "E": "envV1ToV2",
    "|EEE": "mergeEnvironment",
    "E|V": "argsToList",
    "l|V": "listToArgs",
    "U|s": "userHome",
    "ss|sx": "userMap",
}
FUNCTIONS = [(name, letters) for letters, names in _SIGNATURES.items() for name in names.split()]
_CHOICES = {
    "v": VERSIONS,
    "p": PATTERNS,
    "P": ['"^n"', '"ELSE"', '"z"', '"("', '""'],
    "d": ['","', '" "', '";,"', '""', '"b"'],
    "o": [f'"{each}"' for each in ["<", "<=", "==", "!=", ">", ">=", "is", "isnt", "=?=", "IS"]],
    "f": ['""', '"i"', '"I"', '"g"', '"f"', '"x"', '"ms"', '"fgi"'],
    "r": ['"x"', '""', r'"<\\0>"', r'"\\1"', r'"\\2\\1"', r'"\\n\\"'],
    "e": ['"i + 1"', '"t"', '"("', '"TARGET.both"', '"{e}"', r'"\"a\\tb\""', '""', "5"],
    "G": ["a + 0", "a > 1", "big", "MY.big", "a + i", "t", "TARGET.t", "e", "nowhere + 1", "true"],
    "A": ["ads", "{n, n.deep}", "{}", "{[a = 2], 1, undefined}", "nowhere", "n"],
    "I": ["0", "5", "59", "60", "65", "3600", "3661", "86400", "90061", "-5", "1.5", '"70"'],
    "F": ['"%Y-%m-%d %H:%M:%S"', '"%j %a %b"', '""', '"%%"', '"%s"'],
    "E": ['"A=1;B=x y"', "\"B=2 A='x y'\"", '"A"', '""', "\"C='it''s'\"", '"\'a"', '"=1"', '" A=1; B="'],
    "V": ["1", "2", "3"],
    "U": ['"root"', '"no such user"'],
}
_TIMES = [
    *("absTime(86400 * 400 + 3725)", "absTime(1700000000, 3600)", "absTime(-5, -19800)", "17000"),
    *('absTime("2024-02-29T12:30:45+01:00")', 'absTime("2020-01-02")', 'absTime("20200102 030405Z")'),
    *("relTime(90061.5)", "relTime(-65)", "relTime(0)", "relTime(i)", 'relTime("1+02:03:04")'),
    *('relTime("2h 5s")', 'relTime("-1:02.5")'),
]


class Expressions:
    """Builds expressions from a random.Random. Most arguments suit their function, and some do not."""

    def __init__(self, random):
        self._random = random
        self._pick = random.choice

    def any(self, depth=3):
        if depth <= 0:
            return self._pick([self.scalar, self.scalar, self.reference])()
        shape = self._pick(
            ["{} @ {}"] * 6 + ["{} @ {} @ {}", "({})", "-{}", "!{}", "~{}", "+{}", "{} ? {} : {}"]
            + ["({})[{}]", "{{{}, {}}}", "[x = {}; y = x].y", "{} ?: i"]
            + ["call"] * 8 + ["time", "leaf"]
        )  # fmt: skip
        if shape == "call":
            return self.call(depth)
        if shape == "time":
            operator = self._pick("+-*/<")
            other = self._pick(["2", "0.5"] if operator in "*/" else _TIMES)
            return f"string({self._pick(_TIMES)} {operator} {other})"
        if shape == "leaf":
            return self.any(0)
        while "@" in shape:
            operator = self._pick(OPERATORS)
            shape = shape.replace("@ {}", "?: ({})" if operator == "?:" else f"{operator} {{}}", 1)
        return shape.format(*(self.any(depth - 1 - self._random.randrange(2)) for _ in range(3)))

    def scalar(self):
        return self._pick(
            self._pick([INTEGERS, INTEGERS, REALS, STRINGS, ["true", "false", "undefined", "error"]])
        )

    def reference(self):
        scope = self._pick(["", "", "", "MY.", "TARGET.", "other.", "n.", "tn.", "n.deep.", "ads."])
        return scope + self._pick(NAMES)

    def call(self, depth, function=None):
        name, letters = function or self._pick(FUNCTIONS)
        needed, _, optional = letters.partition("|")
        kinds = needed + optional[: self._random.randint(0, len(optional))]
        if self._random.randrange(40) == 39:
            kinds = needed[:-1] if len(needed) > 1 else kinds + "P" * (name != "userHome")
        return f"{name}({', '.join(self._argument(kind, depth - 1) for kind in kinds)})"

    def _argument(self, kind, depth):
        if kind == "x":
            return self.any(depth)
        if kind == "N":
            return self._pick(
                [
                    "i",
                    "r",
                    "s",
                    "e",
                    "big",
                    "far",
                    "loop",
                    "ping",
                    "t",
                    "across",
                    "theirs",
                    "nowhere",
                    "MY.far",
                    "TARGET.across",
                    "1",
                ]
            )
        if self._random.randrange(7) == 6 and kind not in "ITPi":
            return self._pick(
                ["undefined", "error", "true", "2", "1.5", '"a"', "l"][: 6 if kind == "G" else 7]
            )
        if kind == "l" or (kind == "q" and self._random.randrange(2)):
            member = self._pick("nnsx")
            return "{" + ", ".join(self._argument(member, 0) for _ in range(self._random.randrange(4))) + "}"
        if kind == "k":
            return "{" + ", ".join(self.scalar() for _ in range(self._random.randrange(4))) + "}"
        if kind == "c":
            return self.scalar()
        pools = {"n": INTEGERS + REALS, "q": INTEGERS + REALS, "i": INTEGERS[:8], "s": STRINGS, "T": _TIMES}
        return self._pick((_CHOICES | pools)[kind])


def generators():
    """A Hypothesis strategy for seeded Expressions."""
    return strategies.randoms(use_true_random=True).map(Expressions)
