import pytest

from podfinalizer.sandbox.stories import STORIES


@pytest.mark.parametrize("name", STORIES)
def test_the_story_comes_true_by_podfinalizers_own_doing(cast, name):
    cast.open_namespace(name)
    scene = STORIES[name](cast, name)
    scene.confirm_freed()
    scene.epilogue()
    events = cast.client.items("events", name)
    ours = [event for event in events if event.get("reportingComponent") == "podfinalizer"]
    released = {event["involvedObject"]["name"] for event in ours}
    assert released == {*scene.freed, *(["job-a"] if name == "replacement" else [])}
