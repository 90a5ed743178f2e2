// Package faults kills, freezes, wipes and partitions real roost processes, and
// checks what their clients see.
//
//	go test ./faults -run TestHistories -for 5m -members 5 -seed 7
//
// Partitions need Linux, whose /proc says which member a connection comes from.
package faults
