"""How long a person waits for a command, beside kubectl."""

import subprocess
import time
from collections import defaultdict

from bench.figures import ratio, row
from bench.instruments import VERSIONS, in_turns
from bench.scene import new_scene, on_a_sandbox
from tests.support.command import MODULE
from tests.support.shipped import with_kubectl

GET = ("kubectl", "get", "pods,workloads.kueue.x-k8s.io", "-A", "-o", "json")


@on_a_sandbox
def startup(plane, rounds, _panels):
    new_scene(plane).add_groups(100, 10)
    commands = {"kubectl": (GET, None)}
    for who in VERSIONS:
        commands |= {
            (who, word): ((*MODULE, word), VERSIONS[who]) for word in ("--help", "explain")
        }
    taken, variables = defaultdict(list), with_kubectl(plane.kubeconfig, HOME=plane.directory)
    for turn in range(1 + 4 * rounds):
        for name in in_turns(list(commands), turn):
            (command, folder), started = commands[name], time.perf_counter()
            subprocess.run(
                command, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL
            )
            if turn:  # the first fills kubectl's cache, and Python's
                taken[name].append(time.perf_counter() - started)
    for word, what in {"--help": "", "explain": " on 1,000 pods"}.items():
        figures = {who: ratio(taken[who, word], taken["kubectl"]) for who in VERSIONS}
        row(f"`{word}`{what}, times `kubectl get` on 1,000 pods", figures, ".2f", at_most=1)
