import json

import pytest

from podfinalizer.kueue import decode, deployment


def version_of(image="kueue:v0.19.2", generation=1, **status):
    containers = [{"name": "proxy", "image": "kueue:v0.1.0"}, {"name": "manager", "image": image}]
    spec = {"template": {"spec": {"containers": containers}}}
    body = {"metadata": {"generation": generation}, "spec": spec, "status": status}
    found = deployment.decode(json.dumps(body).encode())
    assert bool(found.why_unknown) == (found.version.number is None)
    return str(found.version)


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("example.com/kueue/kueue:v0.16.9", "0.16.9"),
        ("example.com:5000/kueue:v0.19.12", "0.19.12"),
        ("example.com/kueue:main", "unknown"),
        ("example.com/kueue:v0.19.0-rc.0", "unknown"),
        ("example.com/kueue:v0.19.2@sha256:0123", "unknown"),
        ("example.com/kueue@sha256:0123", "unknown"),
        ("example.com/kueue:v1.0.0", "unknown"),
        ("example.com/our-kueue:v0.19.2", "unknown"),
        (7, "unknown"),
    ],
)
def test_only_the_plain_tag_of_a_release_is_proof(image, version):
    assert version_of(image) == version


@pytest.mark.parametrize(
    ("status", "version"),
    [
        ({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1}, "unknown"),
        ({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1}, "unknown"),
        ({"observedGeneration": 2, "replicas": 1}, "unknown"),
        ({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1}, "0.19.2"),
    ],
)
def test_the_image_is_no_proof_while_older_pods_may_run(status, version):
    assert version_of(generation=2, **status) == version


@pytest.mark.parametrize(("label", "expected"), [("g", ""), ("", ""), ("other", "other")])
def test_a_label_that_differs_from_the_annotation_is_noted(label, expected):
    key = "kueue.x-k8s.io/pod-group-name"
    pod = {"metadata": {"name": "a", "annotations": {key: "g"}, "labels": {key: label}}}
    assert decode.pod(json.dumps(pod).encode())[1].traits.labelled_group == expected
