// Package restart holds only a checkpoint of format 1, the program that wrote it, and their tests.
// It must keep its import path, which is in the type names of that checkpoint.
//
// The tag long runs more seeds. The tag fixture writes a checkpoint to testdata/new.
package restart
