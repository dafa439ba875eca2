//go:build !linux

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// requestSocket is in a folder that only this user can enter.
func requestSocket(pid int) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	return filepath.Join(cache, "charmrun", fmt.Sprint(pid))
}

func listenForRequests(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	_ = os.Remove(path) // left by a killed charmrun that had this pid
	return net.Listen("unix", path)
}

func sameUser(net.Conn) bool { return true }
