package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/admin"
)

func TestLagIsShownOnlyWhereItIsKnown(t *testing.T) {
	lags := func(statuses ...*admin.Status) (column []string) {
		var servers []serverStatus
		for _, status := range statuses {
			servers = append(servers, serverStatus{Status: status})
		}
		measureLag(servers)
		for _, s := range servers {
			column = append(column, s.row()[3])
		}
		return column
	}
	leader := &admin.Status{Role: "leader", Zxid: 2<<32 + 10}
	follower := func(zxid int64) *admin.Status { return &admin.Status{Role: "follower", Zxid: zxid} }

	require.Equal(t, []string{"3", "0", "0", "-", "-"}, lags(follower(2<<32+7), leader, follower(2<<32+11), follower(1<<32+7), nil))
	require.Equal(t, []string{"-"}, lags(follower(2<<32+7)))
	require.Equal(t, []string{"0", "0", "-"}, lags(leader, leader, follower(2<<32+7)))
}
