"""Creates, reads, watches and locks on the server at argv[1], and prints what it sees."""

import queue
import sys
import threading

from kazoo.client import KazooClient


def connect():
    client = KazooClient(sys.argv[1], timeout=30)
    client.start(timeout=60)
    return client


first, second = connect(), connect()
events = queue.Queue()

first.create("/app", b"hello")
data, stat = second.get("/app", watch=events.put)
print(f"read {data.decode()}, version {stat.version}")
second.get_children("/app", watch=events.put)
first.set("/app", b"world")
first.create("/app/child", ephemeral=True)
for event in events.get(), events.get():
    print("event", event.type, event.path)

held, wanted = first.Lock("/locks/job", "first"), second.Lock("/locks/job", "second")
held.acquire()
first.get_children("/locks/job", watch=events.put)
waiter = threading.Thread(target=wanted.acquire)
waiter.start()
events.get()
print("locked:" if wanted.is_acquired else "waiting:", *held.contenders())
first.stop()  # the lock ends with the session
waiter.join()
print("locked:" if wanted.is_acquired else "waiting:", *wanted.contenders())
second.stop()
