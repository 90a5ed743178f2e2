// Package socket reads and writes TCP sockets without telling Go's scheduler.
//
// The sockets never block, yet each ordinary system call wakes the runtime's
// monitor thread in case it does. On a server that is mostly idle, that costs more
// than a small request. Only Linux has the shortcut.
package socket
