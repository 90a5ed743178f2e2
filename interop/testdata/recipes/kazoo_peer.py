"""Runs kazoo's locks: a command on each line of input, an answer on each of output."""

import sys

from kazoo.client import KazooClient

client = KazooClient(sys.argv[1], timeout=30)
client.start(timeout=60)

LOCKS = {"mutex": client.Lock, "write": client.WriteLock, "read": client.ReadLock}

for line in sys.stdin:
    command, *args = line.split()
    if command == "unlock":
        answer = held.release()
    else:
        held = LOCKS[args[0]](args[1])
        answer = held.acquire(blocking=command == "lock")
    print(str(answer).lower(), flush=True)

client.stop()
