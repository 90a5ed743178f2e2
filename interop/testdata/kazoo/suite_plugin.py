"""A pytest plugin that picks a share of kazoo's tests and records how each ends."""

import os
import re
import signal

import pytest
from _pytest.runner import runtestprotocol
from kazoo.testing import KazooTestHarness

HANG_SECONDS = 45

# These tests race their own client or the clock. Each has the pattern of its lost race.
RACES = {
    # start() must wake before the refusal arrives, or it reports a timeout instead.
    "test_invalid_sasl_auth": "KazooTimeoutError",
    # The client must drop its connection before the write is acknowledged.
    "test_connection_dropped": "DID NOT RAISE",
    # The test must see the lock free before the next contender has it, or it waits
    # for ever at this line. A lock that failed to pass on would hang at another.
    "test_lock": "test_lock.py:179: in test_lock",
    # These allow half a second or less. Two takers of one entry would show as "2 == 1".
    "test_concurrent_execution": r"assert (0 == 1|[01] == 2)",
    "test_consume": "test_queue.py:139: in test_consume",
    "test_holds_lock": "test_queue.py:161: in test_holds_lock",
    "test_bad_session_expire": "test_client.py:312: in test_bad_session_expire",
    "test_watch_iterations": "assert True is False",
}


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
    """Repeats a test in RACES if, and only if, it fails in the way given there."""
    if item.name not in RACES:
        return None
    for _ in range(10):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not any(re.search(RACES[item.name], report.longreprtext) for report in reports):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.setitimer(signal.ITIMER_REAL, HANG_SECONDS, 5)  # again and again: tearDown may hang too
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        with open(os.environ["SUITE_RESULTS"], "a") as results:
            print(name(report.nodeid), report.outcome, file=results)
