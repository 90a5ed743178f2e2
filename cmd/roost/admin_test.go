package main

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/admin"
)

// An export of a busy tree asks once for each parent, and a frozen server takes seconds to give up on.
func TestAServerThatFailedIsNotAskedAgainWhileAnotherObliges(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.String("server", "127.0.0.1:1,127.0.0.1:2,127.0.0.1:3", "") // nothing dials them
	c := &call{Context: cli.NewContext(nil, flags, nil)}
	var asked string
	for _, working := range "2221" {
		require.NoError(t, c.anyServer(func(cl admin.Client) error {
			port := cl.Addr[len(cl.Addr)-1:]
			if asked += port; port != string(working) {
				return admin.ErrUnreachable
			}
			return nil
		}))
		asked += " "
	}
	require.Equal(t, "12 2 2 231 ", asked)
}
