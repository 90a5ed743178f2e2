package clitest

// runningScenarios has none: they need sh and signals.
func runningScenarios() []scenario { return nil }
