import json
import os

import pytest
import yaml

from podfinalizer.kueue import dump
from podfinalizer.kueue.files import FileError
from tests.support import cases

ITEMS = cases.items(cases.case("last-owner"))
*PODS, WORKLOAD = ITEMS
LIST = {"apiVersion": "v1", "items": ITEMS, "kind": "List"}
JSON, YAML = json.dumps(LIST, indent=4), yaml.safe_dump(LIST)
OTHERS = [
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "g"}, "data": {"a": "b"}},
    {"apiVersion": "scheduling.k8s.io/v1alpha1", "kind": "Workload", "metadata": {"name": "g"}},
]


def typed_list(kind, items):
    bare = [{k: v for k, v in item.items() if k not in ("kind", "apiVersion")} for item in items]
    return {"apiVersion": items[0]["apiVersion"], "items": bare, "kind": kind}


TYPED = [typed_list("PodList", PODS), typed_list("WorkloadList", [WORKLOAD])]


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8"):
        (tmp_path / "dump").write_bytes(content.encode(encoding))
        with (tmp_path / "dump").open("rb") as file:
            (saved := dump.Dump()).read(file)
        return saved.objects

    return read


FORMS = {
    "yaml": YAML,
    "documents": "---\n" + yaml.safe_dump_all(ITEMS) + "---\n# the end\n",
    "typed yaml": yaml.safe_dump_all(TYPED),
    "typed json, appended": "\n".join(json.dumps(one, indent=1) for one in TYPED),
    "json lines": "\n".join(map(json.dumps, ITEMS)),
    "json array": "\n " + json.dumps(ITEMS),
    "array of lists": json.dumps(TYPED),
    "other kinds": json.dumps({**LIST, "items": ITEMS + OTHERS}),
    "unquoted times": YAML.replace("'2026-01-05T10:30:00Z'", "2026-01-05T10:30:00Z"),
    "strings that YAML 1.1 misreads": YAML.replace("example.com/app:1", "=").replace(
        "''", "2026-13-45"
    ),
    "the command as a comment": f"# kubectl get pods,workloads -o yaml\n{YAML}",
    "capital booleans": YAML.replace("active: true", "active: True"),
    "aliases": yaml.safe_dump({**LIST, "items": [{**item, "x": OTHERS} for item in ITEMS]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(read, form):
    assert [found.name for found in read(JSON)] == ["failed", "replacement", "g"]
    assert read(FORMS[form]) == read(JSON)


@pytest.mark.parametrize("text", [JSON, YAML], ids=["json", "yaml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_windows_saves_the_same_objects(read, text, encoding):
    assert read(text.replace("\n", "\r\n"), encoding) == read(JSON)


def test_one_object_and_an_empty_list(read):
    assert read(json.dumps(PODS[0])) == read(JSON)[:1]
    assert read("apiVersion: v1\nitems: []\nkind: List\n") == []


@pytest.mark.parametrize("text", [JSON, YAML], ids=["json", "yaml"])
def test_a_dump_cut_anywhere_is_refused(read, text):
    for length in range(20, len(text) - 1, 3):
        with pytest.raises(FileError, match="cut short"):
            read(text[:length])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("NAME   READY   STATUS\ndb-0   0/1     Terminating\n", "table output"),
        ("NAMESPACE   NAME   READY\n", "table output"),
        ("No resources found in default namespace.\n", "no Kubernetes object"),
        ('{"kind": "Status", "code": 403}', "Status"),
        (YAML + YAML, "---"),
        ("[" * 100_000, "cut short"),
        (f"```yaml\n{YAML}```\n", "code fence"),
        (f"Here it is:\n\n```\n{JSON}\n```\n", "code fence"),
        (f"$ kubectl get pods,workloads -o yaml\n{YAML}", "prompt"),
        (f"me@host:~/work$ k -n ml get pods -o json\n{JSON}", "prompt"),
        ("Name:         db-0\nNamespace:    ml\nPriority:     0\n", "kubectl describe"),
        (f"a: &a {'x' * 100_000}\nitems: [{'*a, ' * 99}]\n", "aliases"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_no_dump_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(FileError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "change",
    [
        {"metadata": {**PODS[0]["metadata"], "deletionTimestamp": "yesterday"}},
        {"metadata": {**PODS[0]["metadata"], "deletionTimestamp": "0001-01-01T00:00:00"}},
    ],
)
def test_a_pod_that_cannot_be_read_stays_in_its_group_as_if_live_and_spoils_no_other(read, change):
    odd, *rest = read(json.dumps([PODS[0] | change, *ITEMS[1:]]))
    assert (odd.name, odd.group, odd.live, bool(odd.complaint)) == ("failed", "g", True, True)
    assert rest == read(JSON)[1:]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"spec": None}, "spec"),
        ({"spec": "..."}, "spec"),
        ({"spec": {"...": "..."}}, "spec.containers"),
        ({"status": "<snip>"}, "status"),
        ({"status": {"conditions": []}}, "status.phase"),
    ],
)
def test_a_pod_that_was_shortened_is_refused_by_name(read, change, field):
    with pytest.raises(FileError, match=f"last-owner/failed has no `{field}`"):
        read(yaml.safe_dump([PODS[0] | change, *ITEMS[1:]]))


@pytest.mark.parametrize(("text", "depth"), [(JSON, 9000), (YAML, 900)], ids=["json", "yaml"])
def test_depth_in_a_field_that_is_not_read_changes_nothing(read, text, depth):
    deep = '{"a":' * depth + "1" + "}" * depth
    assert read(
        text.replace('"example.com/app:1"', deep).replace("example.com/app:1", deep)
    ) == read(JSON)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("w+b") as file:
        file.truncate(dump.SIZE_LIMIT + 1)
        with pytest.raises(FileError, match="limit of 4 GiB"):
            dump.Dump().read(file)
        assert file.tell() == 0


def test_a_pipe_past_the_limit_is_refused():
    reader, writer = os.pipe()
    os.write(writer, b" " * 101)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe, pytest.raises(FileError, match="limit"):
        dump.Dump().read(pipe, limit=100)
