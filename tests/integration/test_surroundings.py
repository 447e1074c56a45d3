"""The controller's own streams, threads and port."""

import contextlib
import re
import shlex
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.control_plane import free_ports
from tests.support.command import MODULE, environment, tuned

CRASHES_TWICE = """
import threading
from podfinalizer.controller.manager import Controller
work, crashes, first = Controller._work, [SystemExit, MemoryError], {}
def fragile(*args):
    if first.setdefault("thread", threading.get_ident()) == threading.get_ident() and crashes:
        raise crashes.pop()
    work(*args)
Controller._work = fragile
import podfinalizer.__main__
"""


def get(address, route):
    with urllib.request.urlopen(f"http://{address}{route}", timeout=60) as reply:
        return reply.read().decode()


@pytest.mark.parametrize("stderr", ["blocked", "closed"])
def test_releases_go_on_and_a_signal_ends_it_whatever_stderr_does(stage, stderr):
    names = [f"{'x' * 200}-{number}" for number in range(250)]  # well over a pipe's 64 KiB
    stage.add_single(*names)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    program = tuned(cli__spool___MOST_WAITING=10_000)
    command = [*program, "-n", stage.namespace, "--qps=0", f"--listen={address}"]
    variables = environment(KUBECONFIG=stage.plane.kubeconfig)
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE) as process:
        try:
            if stderr == "closed":
                process.stderr.close()
            stage.await_released(*names)
            dropped = re.search(r"^\S+log_lines_dropped_total (.*)", get(address, "/metrics"), re.M)
            assert float(dropped[1]) > 0
            process.terminate()
            assert process.wait(10) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("redirection", ["2>&1 | head -1", "2>&-"])
def test_a_sweep_finishes_with_no_one_to_read_it(stage, redirection):
    stage.add_single(*(f"pod-{number}" for number in range(20)))
    script = f"{shlex.join(MODULE)} --once -n {stage.namespace} {redirection}"
    subprocess.run(
        script, shell=True, env=environment(KUBECONFIG=stage.plane.kubeconfig), timeout=60
    )
    assert stage.held() == set()


def test_a_thread_that_dies_is_started_again_and_counted(stage, run):
    stage.add_single("a")
    controller = run("--workers=1", program=(sys.executable, "-c", CRASHES_TWICE))
    stage.await_released("a")
    controller.await_metric("thread_restarts_total", 2, thread="worker")
    assert controller.get("/healthz")[0] == 200
    assert (
        "MemoryError"
        in controller.await_log("a thread has failed, and is started again")["traceback"]
    )
    controller.lines.clear()  # the fixture takes a traceback for a failure


def test_a_stalled_leader_gives_up_the_lease_and_fails_healthz_until_it_moves(stage, run, proxy):
    def never_end_the_headers(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
        while not proxy.closing.wait(0.2) and proxy.faulty:
            exchange.wfile.write(b"x")
        exchange.hang_up()

    proxy.inject(never_end_the_headers, verb="patch")
    impatient = tuned(controller__manager__STALLED_AFTER=4, kube__watch__WATCH_SECONDS=1)
    flags = ("--workers=1", "--leader-elect", f"--lease={stage.namespace}/l")
    leader = run(*flags, kubeconfig=proxy.kubeconfig, program=impatient)
    leader.await_log("leading")
    stage.add_single("a", "b")
    leader.await_log("lost the Lease, standing by")
    wait_for(lambda: (leader.get("/healthz")[0], leader.metric("leader")) == (500, 0), "the stall")
    proxy.heal()
    stage.await_released("a", "b")
    wait_for(lambda: leader.get("/healthz")[0] == 200, "it to be healthy again")


def test_a_leader_that_cannot_see_pods_gives_up_the_lease(stage, run, proxy):
    stage.add_free_lease("l")
    impatient = tuned(controller__manager__STALLED_AFTER=4, kube__watch__WATCH_SECONDS=1)
    flags = ("--leader-elect", f"--lease={stage.namespace}/l")
    leader = run(*flags, kubeconfig=proxy.kubeconfig, program=impatient)
    leader.await_log("leading")
    proxy.inject(lambda exchange: exchange.answer(500), resource="pods")
    leader.await_log("lost the Lease, standing by")
    assert leader.get("/healthz")[0] == 200  # a restart would not mend it


def test_a_low_rate_is_no_stall(stage, run):
    stage.add_single("a", "b", "c")
    controller = run("--qps=0.001", program=tuned(controller__manager__STALLED_AFTER=1))
    controller.await_log("released")
    long_after = time.monotonic() + 2
    health = set()

    def has_waited_long():
        is_late = time.monotonic() > long_after
        health.add(controller.get("/healthz")[0])
        return is_late

    wait_for(has_waited_long, "twice the time of a stall")
    assert (health, len(stage.held())) == ({200}, 2)


def test_a_port_that_is_taken_stops_no_release_and_is_tried_again(stage, run):
    stage.add_single("a")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        controller = run(f"--listen=127.0.0.1:{taken.getsockname()[1]}")
        assert "in use" in controller.await_log("cannot listen")["cause"]
        stage.await_released("a")
    assert controller.get("/healthz")[0] == 200


def test_no_host_means_ipv4_and_ipv6(run):
    port = run("--listen=:0").await_log("listening")["port"]
    assert [get(f"{host}:{port}", "/healthz") for host in ("127.0.0.1", "[::1]")] == ["ok\n"] * 2


def test_slow_clients_take_few_threads_and_files(stage, run):
    program = ("prlimit", "--nofile=128", *tuned(monitoring__server__DEADLINE=3600))
    controller = run(program=program).await_ready()
    address = ("127.0.0.1", controller.await_log("listening")["port"])
    with contextlib.ExitStack() as stack:
        for _ in range(600):
            client = stack.enter_context(socket.create_connection(address, timeout=30))
            client.sendall(b"GET /metrics HTTP/1.1\r\nX: ")
        assert controller.get("/healthz")[0] == 200
        threads = Path(f"/proc/{controller.process.pid}/task")
        wait_for(lambda: len(list(threads.iterdir())) < 60, "the threads of old clients to end")
        stage.add_single("a")
        stage.await_released("a")


def test_a_slow_client_is_cut_off(run):
    port = run(program=tuned(monitoring__server__DEADLINE=1)).await_log("listening")["port"]
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(b"GET /metrics HTTP/1.1\r\nX: ")
        assert client.recv(1) == b""
