package lock_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/lock"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleMutex() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient() // in your program, client.Connect
	defer stop()

	report := lock.NewMutex(c, "/locks/report", lock.Options{Label: "nightly report"})
	hold, err := report.Lock(ctx)
	check(err)

	// Work under hold.Context() here. Anyone else has to wait:
	_, err = report.TryLock(ctx)
	fmt.Println(err)

	check(hold.Unlock(ctx))
	// Output: lock /locks/report: the lock is taken
}

func ExampleRWMutex() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient()
	defer stop()

	schema := lock.NewRWMutex(c, "/locks/schema", lock.Options{})
	for range 2 {
		reader, err := schema.RLock(ctx)
		check(err)
		defer func() { check(reader.Unlock(ctx)) }()
	}
	_, err := schema.TryLock(ctx)
	fmt.Println("a writer has to wait:", errors.Is(err, lock.ErrBusy))
	// Output: a writer has to wait: true
}

// A holder that has lost its lock cannot write, whether it knows or not.
func ExampleHold_Multi() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient()
	defer stop()

	hold, err := lock.NewMutex(c, "/locks/report", lock.Options{}).Lock(ctx)
	check(err)
	_, err = lock.ForceRelease(ctx, c, "/locks/report")
	check(err)

	_, err = hold.Multi(ctx, client.CreateOp("/report", []byte("late"), client.CreateOptions{}))
	fmt.Println(err)
	// Output: lock /locks/report: the lock was lost: the lock's node was removed
}

func ExampleElection() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient()
	defer stop()

	election := lock.NewElection(c, "/elections/scheduler")
	term, err := election.Campaign(ctx, "10.0.0.5:8080")
	check(err)

	for leadership, err := range election.Observe(ctx) {
		check(err)
		if leadership.Leader == nil {
			fmt.Println("no leader")
			break
		}
		fmt.Println("the leader is", leadership.Leader.Label)
		check(term.Unlock(ctx))
	}
	// Output:
	// the leader is 10.0.0.5:8080
	// no leader
}
