//go:build !swapped

package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

const swapped = false

func literals() map[string][]func() {
	return map[string][]func(){
		"literals": {
			func() { right.setEntry(func(*Account, *ctx, int) { fmt.Print("right") }) },
			func() { wrong.setEntry(func(*Account, *ctx, int) { fmt.Print("wrong") }) },
		},
		"combiners": {
			func() { right.reducer = chare.NewReducer(func(_, _ string) string { return "right" }) },
			func() { wrong.reducer = chare.NewReducer(func(_, _ string) string { return "wrong" }) },
		},
		"receivers": {func() { right.reducer = chare.NewReducer(yes{}.combine) }},
		"lone": {
			func() { right.setEntry(func(*Account, *ctx, int) { fmt.Print("right") }) },
		},
		"promoted": {
			func() { right.setEntry(func(*Account, *ctx, int) { fmt.Print("right") }) },
		},
	}
}
