CONFIG = """
SCHEDD_CLASSAD_USER_MAP_NAMES = Projects
CLASSAD_USER_MAPDATA_Projects @=end
    * ann physics,chemistry
@end
JOB_TRANSFORM_NAMES = Project
JOB_TRANSFORM_Project = EVALSET Project userMap("Projects", Who, "chemistry")
"""


def test_a_transform_reads_the_schedds_user_map(start_pool):
    pool = start_pool(CONFIG)
    pool.submit('executable = /bin/true\nhold = true\n+Who = "$(Item)"\nqueue in (ann bob)')
    assert pool.queue("Project") == ["chemistry", "undefined"]
