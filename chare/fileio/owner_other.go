//go:build !unix

package fileio

import "io/fs"

// takeOwners has nothing to do where a file's mode has no group.
func takeOwners(string, fs.FileInfo) bool { return true }
