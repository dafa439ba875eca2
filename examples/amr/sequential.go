package main

// solveSequentially returns the mesh after some epochs, in the order of its keys.
func solveSequentially(depth, epochs int) []Patch {
	mesh := initialPatches(root, depth)
	for range epochs {
		keys := keysOf(mesh)
		neighbours := make([][]Key, len(mesh))
		for i, k := range keys {
			neighbours[i] = k.neighbours(keys, depth)
		}
		outflows := map[Key]Outflow{}
		for range remeshEvery {
			for i, k := range keys {
				outflows[k] = mesh[i].blow()
			}
			for i := range mesh {
				for _, k := range neighbours[i] {
					mesh[i].absorb(outflows[k])
				}
			}
		}
		mesh = remeshSequentially(mesh)
	}
	return mesh
}

func remeshSequentially(mesh []Patch) (next []Patch) {
	wishes := map[Key]int{}
	for _, p := range mesh {
		wishes[p.Key] = p.wish()
	}
	for _, p := range mesh {
		for _, heir := range p.Key.at(decide(p.Key, wishes)) {
			// Siblings are next to each other.
			if len(next) == 0 || next[len(next)-1].Key != heir {
				next = append(next, Patch{Key: heir, Depth: p.Depth})
			}
			next[len(next)-1].take(&p)
		}
	}
	return next
}

func keysOf(mesh []Patch) []Key {
	keys := make([]Key, len(mesh))
	for i, p := range mesh {
		keys[i] = p.Key
	}
	return keys
}
