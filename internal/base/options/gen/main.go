// Gen writes the table of options, as Markdown, to the file it is given.
package main

import (
	"log"
	"os"

	"github.com/charmgo-hpc/charmgo/internal/base/options"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gen FILE")
	}
	if err := os.WriteFile(os.Args[1], []byte(options.Markdown()), 0o644); err != nil {
		log.Fatal(err)
	}
}
