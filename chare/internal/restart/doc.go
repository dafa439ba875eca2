// Package restart holds only the tests of checkpoints and restarts. It must keep its import path,
// which is in the type names of the checkpoint in testdata.
//
// The tag long runs more seeds and kills. The tag fixture writes a checkpoint to testdata/new.
package restart
