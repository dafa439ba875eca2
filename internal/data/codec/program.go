package codec

import "slices"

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
	p.short = shortOf(p)
	p.exposed = isExposed(p)
	p.repeats = p.refers && (&census{}).repeats(p, p, false)
	p.fewParts = countParts(p) < manyParts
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
