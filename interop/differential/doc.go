// Package differential sends the same seeded, random requests to roost and to
// Apache ZooKeeper, and requires the same replies and events in the same order.
//
//	go test ./differential -run TestRoostAnswers -steps 100000 -seed 7
//
// known_test.go holds every difference that is tolerated.
package differential
