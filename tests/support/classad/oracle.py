"""HTCondor's own ClassAd library, asked in a child process because some input crashes or hangs it."""

import json
import signal
import subprocess
import sys

NO_ANSWER = "no answer"
"""The library crashed, hung or raised."""


class Oracle:
    def __init__(self):
        self._child = None

    def ask(self, question, *arguments):
        if self._child is None:
            self._child = subprocess.Popen(
                [sys.executable, "-I", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
        print(json.dumps([question, *arguments]), file=self._child.stdin, flush=True)
        line = self._child.stdout.readline()
        if not line:
            self.close()
        return json.loads(line) if line else NO_ANSWER

    def close(self):
        if self._child is not None:
            self._child.communicate()
            self._child = None


def plain(value):
    """One of our values in the shape of the oracle's answers."""
    from condorlet.classad import AbsTime, ClassAd, RelTime
    from condorlet.classad.printer import NEW

    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return f"real {value!r}"
    if isinstance(value, RelTime):
        return f"relTime {float(int(value.seconds))!r}"
    if isinstance(value, AbsTime):
        return f"absTime {value.seconds}"
    return f"ad of {len(value)}" if isinstance(value, ClassAd) else NEW.text(value)


def _serve():
    from importlib.metadata import distribution

    import classad2
    import htcondor2  # noqa: F401  (registers the functions that HTCondor adds to the language)

    def value(text, my, target):
        my, target = classad2.ClassAd(my), classad2.ClassAd(target)
        my["Asked"] = classad2.ExprTree(text)

        def read(path):
            def of(function):
                return classad2.ExprTree(f"{function}({path})").eval(my, target)

            if of("isList"):
                return [read(f"{path}[{index}]") for index in range(of("size"))]
            if of("isReal") or of("isRelTime"):
                return f"{'real' if of('isReal') else 'relTime'} {of('real')!r}"
            if of("isAbsTime"):
                return f"absTime {of('int')}"
            if of("isClassAd"):
                return f"ad of {of('size')}"
            return repr(classad2.ExprTree(path).simplify(my, target))

        return read("Asked")

    def forms(text):
        ad = classad2.ClassAd(text)
        return {"old": ad.printOld(), "new": repr(ad), "json": ad.printJson()}

    questions = {
        "origin": lambda: [
            classad2.__file__,
            str(distribution("htcondor").locate_file("classad2/__init__.py")),
            classad2.version(),
        ],
        "value": value,
        "forms": forms,
        "read": lambda text, form: repr(classad2.parseOne(text, classad2.ParserType[form])),
        "match": lambda a, b: classad2.ClassAd(a).symmetricMatch(classad2.ClassAd(b)),
    }
    for line in sys.stdin:
        question, *arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_VIRTUAL, 2)
        try:
            answer = questions[question](*arguments)
        except Exception:
            answer = NO_ANSWER
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
