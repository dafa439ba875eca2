// Jacobi2d lets heat spread over a square plate, by Jacobi relaxation on a 2-D
// array of blocks. It checks the result against a sequential solve, bit for bit.
//
//	go run ./charmrun +p2 ./examples/jacobi2d -png plate.png
package main

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/png"
	"os"
	"time"

	"github.com/charmgo-hpc/charmgo/chare"
)

var (
	size    = flag.Int("size", 768, "cells along a side of the plate")
	rows    = flag.Int("rows", 4, "rows of blocks")
	columns = flag.Int("columns", 2, "columns of blocks")
	steps   = flag.Int("steps", 1000, "relaxation steps")
	check   = flag.Bool("check", true, "compare with a sequential solve")
	pngFile = flag.String("png", "", "write the field to this `file`")
)

func main() {
	flag.Parse()
	chare.Main(run)
}

func run(c *chare.Ctx) error {
	if min(*rows, *columns) < 1 || max(*rows, *columns) > *size {
		return fmt.Errorf("-rows %d -columns %d: want 1 to -size, which is %d", *rows, *columns, *size)
	}
	if *steps < 1 {
		return fmt.Errorf("-steps %d: want at least 1", *steps)
	}
	start := time.Now()
	blocks := chare.NewArray(c, chare.Shape{*rows, *columns}, (*Block).Init, *size)
	var change float64
	for step := 0; step < *steps; {
		step = min(step+250, *steps)
		change = advance(c, blocks, step)
		fmt.Fprintf(os.Stderr, "step %d of %d, %.3f s\n", step, *steps, time.Since(start).Seconds())
	}
	fmt.Printf("%d × %d cells, %d steps, last change %.3g\n", *size, *size, *steps, change)

	if *check {
		start = time.Now()
		plate := solveSequentially(*size, *steps)
		fmt.Fprintf(os.Stderr, "sequential solve, %.3f s\n", time.Since(start).Seconds())
		if err := compare(collect(c, blocks), plate); err != nil {
			return err
		}
		fmt.Println("matches the sequential solve")
	}
	if *pngFile != "" {
		return writePNG(*pngFile, *size, collect(c, blocks))
	}
	return nil
}

// advance returns the largest change of a cell in the given step.
func advance(c *chare.Ctx, blocks chare.Array[Block], step int) float64 {
	change := chare.NewFuture[float64](c)
	chare.Broadcast(c, blocks, (*Block).Advance, Goal{step, change.Callback()})
	return change.Get(c)
}

func collect(c *chare.Ctx, blocks chare.Array[Block]) []Grid {
	grids := chare.NewFuture[[]Grid](c)
	chare.Broadcast(c, blocks, (*Block).Report, grids.Callback())
	return grids.Get(c)
}

func compare(grids []Grid, plate Grid) error {
	cells := 0
	for _, g := range grids {
		if d := g.distance(plate); d != 0 {
			return fmt.Errorf("block %v differs from the sequential solve by %g", g.Rect, d)
		}
		cells += g.Rect.Dx() * g.Rect.Dy()
	}
	if want := plate.Rect.Dx() * plate.Rect.Dy(); cells != want {
		return fmt.Errorf("the blocks have %d cells, want %d", cells, want)
	}
	return nil
}

func writePNG(path string, size int, grids []Grid) error {
	img := image.NewRGBA(image.Rect(0, 0, size, size))
	for _, g := range grids {
		g.paint(img)
	}
	var file bytes.Buffer
	if err := png.Encode(&file, img); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o666)
}
