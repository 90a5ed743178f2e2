package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable names this program even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// bindDescendants makes orphans our children, so that survivors can find them,
// and has the kernel kill the program if we are killed.
func bindDescendants(sys *syscall.SysProcAttr) {
	sys.Pdeathsig = unix.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it we still have the group
}

// survivors returns, as targets for kill, the program's group and our
// descendants outside it: timeout(1) and interactive shells start groups of
// their own. Daemons, which have left the session, count only if asked for.
func survivors(group int, daemons bool) []int {
	targets := groupSurvivors(group)
	if errors.Is(unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD) {
		return targets // no child, so no descendant
	}
	session, _ := unix.Getsid(0)
	children := processesByParent()
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if p.group != group && (daemons || p.session == session) {
			targets = append(targets, p.pid)
		}
		queue = append(queue, children[p.pid]...)
		delete(children, p.pid) // a reused id must not make a cycle
	}
	return targets
}

type process struct{ pid, group, session int }

func processesByParent() map[int][]process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The file reads "pid (name) state parent group session ...", and the
		// name may hold anything. It is gone if the process has just ended.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		p, state, parent := process{pid: pid}, "", 0
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &p.group, &p.session); err == nil {
			children[parent] = append(children[parent], p)
		}
	}
	return children
}
