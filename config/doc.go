// Package config keeps applications' settings in the tree, on roost or on Apache
// ZooKeeper, and brings each change to running programs.
//
// A program calls [Watch] with a struct. It gets the layers of a [Source] merged,
// their placeholders resolved and the result validated, as one consistent value
// for each change. A version that fails any of that is reported and never used.
//
// An editor uses a [Store], which checks a document's syntax, refuses to overwrite
// a revision that its caller has not seen, and keeps what it replaces.
package config
