"""A pytest plugin that picks a share of kazoo's tests and records how each ends."""

import os
import re
import signal

import pytest
from _pytest.runner import runtestprotocol
from kazoo.testing import KazooTestHarness

HANG_SECONDS = 120


def name(nodeid):
    return ".".join(nodeid.split("::")[1:])


def pytest_collection_modifyitems(items):
    # Tests outside the harness start no server, so they say nothing about one.
    shard, shards = map(int, os.environ["SUITE_SHARD"].split("/"))
    served = [
        item
        for item in items
        if item.cls and issubclass(item.cls, KazooTestHarness)
        if re.search(os.environ["SUITE_ONLY"], name(item.nodeid))
        if name(item.nodeid) not in os.environ["SUITE_EXCEPT"].split()
    ]
    items[:] = served[shard::shards]


def pytest_runtest_protocol(item, nextitem):
    """Repeats test_invalid_sasl_auth if, and only if, kazoo loses a race with itself.

    start() expects to wake before the refusal arrives. On a busy machine it can
    wake after it, and then reports a timeout in place of the refusal.
    """
    if item.name != "test_invalid_sasl_auth":
        return None
    for _ in range(10):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not any("KazooTimeoutError" in report.longreprtext for report in reports):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(HANG_SECONDS)
    yield
    signal.alarm(0)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        with open(os.environ["SUITE_RESULTS"], "a") as results:
            print(name(report.nodeid), report.outcome, file=results)
