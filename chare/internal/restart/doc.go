// Package restart holds only a checkpoint of each format, the programs that wrote them, and their
// tests. It must keep its import path, which is in the type names of those checkpoints.
//
// The tag long runs more seeds. The checkpoint of a new format is written once, in this folder, with
//
//	go test -tags fixture -run WriteFixture . && mv testdata/new testdata/vN
package restart
