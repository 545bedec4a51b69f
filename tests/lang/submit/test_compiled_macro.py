import pytest

from condorlet.errors import InputError
from condorlet.lang.macros import Macros
from condorlet.lang.macros.compiled import CompiledMacro

ITEMS = ["7", "0", "007", "-3", "1.5", "1 + 1", "", "$(Process)", "a%sb", "9" * 19]
QUICK = [
    ("100% o.$(Cluster).$(Process)$(none) %(item)s $(Item)", ""),
    ("$INT(sum)", "20000 + $(Process) % 5"),
    ("$INT(sum,%05d)-$INT(Process,%3d)", "-$(Item) * 2 - $(Process)"),
    ("$INT(sum)", "$(Item) > 3 ? 100 / $(Item) : 1 / $(Item)"),
    ("$INT(sum)", "(3 - $(Item)) / 2 + (1 - $(Item)) % 4 * 100 / $(Item)"),
    ("$INT(sum)", "$(Item) * 4611686018427387904 + true"),
]
SLOW = [
    ("$INT(sum)", "1$(Process)"),
    ("$INT(sum)", "$(Process)$(Item)"),
    ("$INT(sum)", "$(Item).5 * 2"),
    ("$INT(sum)", "1e+$(Process)"),
    ("$INT(sum)", 'size("$(Item)")'),
    ("$INT(sum)", "$INT(Item) + 1"),
    ("$INT(sum)", "$(Item) * 1.5"),
    ("$INT(sum,%x) $INT(12)", "$(Item)"),
    ("$(Item:none) $(DOLLAR)", ""),
    ("$$(Cpus) $(Item)", ""),
]


@pytest.mark.parametrize(("command", "total"), QUICK + SLOW)
def test_a_compiled_macro_gives_what_the_macro_table_gives_or_nothing(command, total):
    macros = Macros()
    macros.set("command", command)
    macros.set("sum", total)
    macros.live["cluster"] = "4"
    compiled = CompiledMacro("command", macros, {"process", "item"})
    answered = []
    for process, item in enumerate(ITEMS):
        macros.live |= {"process": str(process), "item": item}
        try:
            expected = macros.value("command")
        except InputError:
            expected = None
        answered.append(compiled.expand())
        assert answered[-1] in (None, expected)
    assert (answered[0] is not None) == ((command, total) in QUICK)
