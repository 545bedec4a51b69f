"""Who may use which accounting group on a shared pool."""

import pytest

from condorlet.classad import set_user_maps
from condorlet.lang.config import from_text
from condorlet.lang.config.user_maps import user_maps
from condorlet.runtime.roles import config_for
from condorlet.runtime.rpc.callers import calling_as
from condorlet.runtime.rpc.errors import Refused
from support.people import ANN, BOB, BOSS
from support.schedd import job, with_schedd


async def spool(schedd, caller, **attributes):
    return (await schedd.job(await schedd.spool(caller, **attributes))).get("AccountingGroup")


@pytest.fixture
def with_map(tmp_path):
    """Gives a schedd a template, whose FILE has ann's groups."""
    (file := tmp_path / "groups").write_text("* ann lab,lab.theory\n")

    def configure(schedd, template):
        text = f"GROUP_NAMES = lab, guests\nuse FEATURE : {template.replace('FILE', str(file))}"
        config = config_for("schedd", from_text(text))
        set_user_maps(user_maps(config))
        schedd.services["schedd"].reconfigure(config)

    yield configure
    set_user_maps({})


@pytest.mark.parametrize("group", ["fresh", "LAB", "lab.mine", "nice-user.more"])
@with_schedd("GROUP_NAMES = lab")
async def test_a_group_that_is_not_listed_is_refused_in_a_submit_and_in_an_edit(schedd, group):
    with pytest.raises(Refused, match=f'ann may not use the accounting group "{group}"'):
        await spool(schedd, ANN, AccountingGroup=f"{group}.ann")
    for name in ("ann", "lab.ann", "nice-user.ann"):
        assert await spool(schedd, ANN, AccountingGroup=name) == name
    with calling_as(ANN), pytest.raises(Refused, match="one of: lab, nice-user"):
        await schedd.edit(2, AccountingGroup=f'"{group}.ann"')
    assert await spool(schedd, BOSS, AccountingGroup=f"{group}.ann") == f"{group}.ann"
    assert await schedd.values("AccountingGroup", await schedd.submit(job('+AccountingGroup = "x.y"'))) == [
        "x.y"
    ]


@with_schedd('JOB_TRANSFORM_NAMES = G\nJOB_TRANSFORM_G = EVALSET AccountingGroup strcat("all.", Owner)')
async def test_the_site_may_give_a_job_any_group(schedd):
    assert await spool(schedd, ANN, AccountingGroup="fresh.ann") == "all.ann"


@with_schedd()
async def test_a_map_gives_each_person_their_groups(schedd, with_map):
    with_map(schedd, "ScheddUsermapFile(AssignAccountingGroup, FILE)")
    assert await spool(schedd, ANN, AccountingGroup="lab.theory.ann") == "lab.theory.ann"
    assert await spool(schedd, BOB) is None
    for caller, group in ((ANN, "guests"), (BOB, "lab")):
        with pytest.raises(Refused, match="the user map AssignAccountingGroup"):
            await spool(schedd, caller, AccountingGroup=f"{group}.{caller.name}")


@with_schedd()
async def test_htcondors_template_puts_every_job_in_one_of_its_owners_groups(schedd, with_map):
    with_map(schedd, "AssignAccountingGroup(FILE)")
    assert await spool(schedd, ANN) == "lab.ann"
    assert (
        await spool(schedd, ANN, AcctGroup="lab.theory", AccountingGroup="lab.theory.ann") == "lab.theory.ann"
    )
    assert await spool(schedd, ANN, AccountingGroup="fresh.ann") == "lab.ann"
    with pytest.raises(Refused, match="ann may not use the accounting group guests"):
        await spool(schedd, ANN, AcctGroup="guests")
    with pytest.raises(Refused, match="bob is in no accounting group"):
        await spool(schedd, BOB)
    with calling_as(ANN), pytest.raises(Refused, match="immutable"):
        await schedd.edit(1, AccountingGroup='"lab.theory.ann"')


@with_schedd()
async def test_a_template_sets_any_attribute_from_a_map(schedd, with_map):
    with_map(schedd, "SetJobAttrFromUsermap(Project, Owner, projects, FILE)")
    await spool(schedd, ANN)
    assert await schedd.values("Project") == ["lab"]
    with pytest.raises(Refused, match="The map projects has no Project for bob"):
        await spool(schedd, BOB)
