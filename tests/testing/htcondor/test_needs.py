"""On a real pool, a scripted job is spared its image and its credentials."""

from condorlet.testing.htcondor.player import without_needs


def test_an_image_and_credentials_are_taken_away():
    text = 'Universe = Docker\n docker_image = a\n+SingularityImage = "b"\nuse_oauth_services=box\nqueue'
    assert without_needs(text) == {
        "universe": "vanilla",
        "docker_image": "",
        "MY.SingularityImage": "undefined",
        "use_oauth_services": "",
    }


def test_any_other_job_is_left_as_it_is():
    assert without_needs("universe = local\n# container_image = a\nqueue") == {}
