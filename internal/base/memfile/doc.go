// Package memfile makes files of memory that have no name, on Linux.
package memfile
