package codec

import (
	"reflect"
	"slices"
)

// A program is how a type is written and read in the graph form. Its structs are flattened, so a
// value costs one loop, with a call only where it leads to other memory.
type program []instruction

type instruction struct {
	op     opcode
	offset int
	n      int      // bytes for opBytes, items for opOpen, and the size of an element for opFlatSlice
	plan   *Plan    // of the part
	path   []string // of the part's field, innermost first
}

type opcode uint8

const (
	opOpen     opcode = iota // the header of a struct or an array, in one byte
	opOpenWide               // in more
	opBytes                  // flat fields, on the wire
	opWord                   // opBytes for eight bytes
	opScalar                 // in a file
	opBlock                  // a flat array, in a file
	opString
	opFlatSlice // opSlice for elements that are copied as their bytes
	opSlice
	opArray
	opPointer
	opMap
	opInterface
	opForm
	opMended // a value that has a mend
)

// A dialect is one of the two variants of the graph form.
type dialect uint8

const (
	onWire dialect = iota
	inFile
)

var dialects = [...]dialect{onWire, inFile}

// compile makes p's programs. The plans that p leads to must be linked, and know whether they are flat.
func (p *Plan) compile() {
	if p.mend != nil {
		p.unmended = &Plan{Size: p.Size}
	}
	for _, d := range dialects {
		p.programs[d] = program(nil).addPart(d, p, 0, nil)
		if p.mend != nil {
			p.unmended.programs[d] = program(nil).add(d, p, 0, nil)
		}
	}
	p.typeWord = typeWordOf(p.Type)
	p.exposed = isExposed(p)
	p.repeats = p.refers && (&census{}).repeats(p, p, false)
	p.onePart = countParts(p) <= 1
	if p.kind == kindMap {
		p.entry, p.looseKeys = entryOf(p), holdsInterface(p.Type.Key())
		p.entries = entriesOf(p)
	}
}

func (code program) add(d dialect, p *Plan, offset int, path []string) program {
	part := instruction{offset: offset, plan: p, path: path}
	switch {
	case p.Flat && d == onWire:
		return code.addBytes(offset, p.Size)
	case p.kind == kindStruct:
		code = code.addHeader(len(p.fields))
		for _, f := range p.fields {
			code = code.addPart(d, f.plan, offset+f.offset, slices.Concat([]string{"." + f.name}, path))
		}
		return code
	case p.kind == kindArray && p.Flat:
		part.op = opBlock
	case p.kind == kindArray:
		code = code.addHeader(p.count)
		part.op = opArray
	case p.kind == kindSlice && p.elem.Flat && p.elem.Size > 0 && p.elem.Size <= maxBin8 && (d == onWire || isDense(p.elem)):
		part.op, part.n = opFlatSlice, p.elem.Size
	case p.kind == kindUnsupported: // the plan has an error, so it never runs
		return code
	default:
		part.op = opcodes[p.kind]
	}
	return append(code, part)
}

var opcodes = [...]opcode{
	kindScalar: opScalar, kindString: opString, kindSlice: opSlice, kindPointer: opPointer,
	kindMap: opMap, kindInterface: opInterface, kindMarshaler: opForm,
}

// addPart is add, but for a value that has a mend.
func (code program) addPart(d dialect, p *Plan, offset int, path []string) program {
	if p.mend != nil {
		return append(code, instruction{op: opMended, offset: offset, plan: p, path: path})
	}
	return code.add(d, p, offset, path)
}

func (code program) addHeader(items int) program {
	if items < shortCounts {
		return append(code, instruction{op: opOpen, n: items})
	}
	return append(code, instruction{op: opOpenWide, n: items})
}

// isDense reports whether a file has a flat value as it lies in memory, with no padding to zero.
func isDense(p *Plan) bool {
	bytes := 0
	for _, r := range runsOf(nil, p, 0) {
		bytes += r.Bytes()
	}
	return p.keepsBytes() && bytes == p.Size
}

// addBytes joins flat fields that are adjacent.
func (code program) addBytes(offset, n int) program {
	if n == 0 {
		return code
	}
	if len(code) > 0 {
		if last := code[len(code)-1]; (last.op == opBytes || last.op == opWord) && last.offset+last.n == offset {
			return code[:len(code)-1].addBytes(last.offset, last.n+n)
		}
	}
	if n == 8 {
		return append(code, instruction{op: opWord, offset: offset, n: n})
	}
	return append(code, instruction{op: opBytes, offset: offset, n: n})
}

// isExposed reports whether the address of a part of p's value goes to a form or a mend, which may keep it.
func isExposed(p *Plan) bool {
	return p.kind == kindMarshaler || p.mend != nil || p.kind == kindArray && isExposed(p.elem) ||
		slices.ContainsFunc(p.fields, func(f field) bool { return isExposed(f.plan) })
}

// holdsInterface reports whether a value of t has an interface within its own bytes.
func holdsInterface(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return holdsInterface(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if holdsInterface(f.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

// countParts returns how many strings and slices a value has at most, or 2 or more if that is not plain.
func countParts(p *Plan) (n int) {
	switch {
	case p.Flat:
		return 0
	case p.kind == kindString, p.kind == kindSlice && p.elem.Flat:
		return 1
	case p.kind != kindStruct:
		return 2
	}
	for _, f := range p.fields {
		n += countParts(f.plan)
	}
	return n
}

// A census finds out whether one value can refer to a map or a pointer's target twice. If it
// cannot, nothing has to be remembered while the value is copied.
type census struct {
	references []*Plan // those that occur once
	inBulk     []*Plan // the types that have been looked at as elements
}

// repeats looks at a part p of root, of which there are many if it lies in an array, a slice or a map.
func (c *census) repeats(root, p *Plan, many bool) bool {
	if many && slices.Contains(c.inBulk, p) {
		return false
	}
	if many {
		c.inBulk = append(c.inBulk, p)
	}
	switch p.kind {
	case kindInterface:
		return true
	case kindArray, kindSlice:
		return c.repeats(root, p.elem, true)
	case kindPointer:
		return many || p.elem.Type == root.Type || c.metBefore(p) || c.repeats(root, p.elem, false)
	case kindMap:
		return many || c.metBefore(p) || c.repeats(root, p.key, true) || c.repeats(root, p.elem, true)
	}
	return slices.ContainsFunc(p.fields, func(f field) bool { return c.repeats(root, f.plan, many) })
}

// metBefore counts a pointer or a map. Pointers of two types may have one target.
func (c *census) metBefore(p *Plan) bool {
	met := slices.ContainsFunc(c.references, func(other *Plan) bool { return other.kind == p.kind && other.elem.Type == p.elem.Type })
	c.references = append(c.references, p)
	return met
}
