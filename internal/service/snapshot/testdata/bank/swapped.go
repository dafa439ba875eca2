//go:build swapped

package main

import (
	"fmt"

	"github.com/charmgo-hpc/charmgo/chare"
)

const swapped = true

func literals() map[string][]func() {
	return map[string][]func(){
		"literals": {
			func() { wrong.setEntry(func(*Account, *ctx, int) { fmt.Print("wrong") }) },
			func() { right.setEntry(func(*Account, *ctx, int) { fmt.Print("right") }) },
		},
		"combiners": {
			func() { wrong.reducer = chare.NewReducer(func(_, _ string) string { return "wrong" }) },
			func() { right.reducer = chare.NewReducer(func(_, _ string) string { return "right" }) },
		},
		"receivers": {func() { right.reducer = chare.NewReducer(no{}.combine) }},
		"lone":      {moved},
		"promoted": {
			func() { right.setEntry((*Account).Right) },
			func() { wrong.setEntry(func(*Account, *ctx, int) { fmt.Print("wrong") }) },
		},
	}
}

func moved() { right.setEntry(func(*Account, *ctx, int) { fmt.Print("right") }) }
