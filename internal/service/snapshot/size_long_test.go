//go:build long

package snapshot_test

const kills = 200
