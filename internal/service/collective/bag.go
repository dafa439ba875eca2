package collective

import (
	"bytes"
	"encoding/binary"
)

// bag is a string of numbers and items, such as an algorithm sends in one step. An item is a length and a wire
// form. Large blocks of bytes are not copied in, but stay where they lie.
type bag struct {
	bytes  []byte
	blocks []block
	size   int // of the blocks
}

type block struct {
	at    int // it comes before bytes[at]
	data  []byte
	owned bool // nothing else refers to it, so a result may keep it
}

// mark is a place in a bag, between two things.
type mark struct{ bytes, blocks int }

func (s *Service) newBag() *bag { return s.spareBags.TakeOrNew() }

// keptBags is few, since an algorithm uses few at a time.
const keptBags = 8

func (s *Service) freeBag(b *bag) {
	b.reset()
	if cap(b.bytes) <= s.pieceBytes {
		s.spareBags.Keep(b, keptBags)
	}
}

func (b *bag) reset() {
	clear(b.blocks)
	*b = bag{bytes: b.bytes[:0], blocks: b.blocks[:0]}
}

func (b *bag) end() mark { return mark{len(b.bytes), len(b.blocks)} }

func (b *bag) len() int { return len(b.bytes) + b.size }

func (b *bag) addNumber(n int) { b.bytes = binary.AppendUvarint(b.bytes, uint64(n)) }

func (b *bag) addBlock(data []byte, owned bool) {
	b.blocks = append(b.blocks, block{len(b.bytes), data, owned})
	b.size += len(data)
}

// addSmall adds a copy of an item.
func (b *bag) addSmall(wire []byte) {
	b.addNumber(len(wire))
	b.bytes = append(b.bytes, wire...)
}

// isBlock reports whether so many bytes are worth a letter of their own, to save a copy.
func (s *Service) isBlock(n int) bool { return n > s.pieceBytes/16 }

// addItem adds one that the bag keeps if it is owned, and otherwise copies.
func (s *Service) addItem(b *bag, wire []byte, owned bool) {
	if !s.isBlock(len(wire)) {
		b.addSmall(wire)
		return
	}
	if !owned {
		wire = bytes.Clone(wire)
	}
	b.addNumber(len(wire))
	b.addBlock(wire, true)
}

// addPart adds what another bag has between two marks, and shares its blocks.
func (b *bag) addPart(from *bag, lo, hi mark) {
	at := lo.bytes
	for _, each := range from.blocks[lo.blocks:hi.blocks] {
		b.bytes = append(b.bytes, from.bytes[at:each.at]...)
		b.addBlock(each.data, each.owned)
		at = each.at
	}
	b.bytes = append(b.bytes, from.bytes[at:hi.bytes]...)
}

func (b *bag) addAll(from *bag) { b.addPart(from, mark{}, from.end()) }

// cursor walks the stretches of memory in a bag, up to a mark.
type cursor struct {
	bag     *bag
	at, end mark
}

// bytes returns those that come before the next block, but at most so many.
func (c *cursor) bytes(most int) []byte {
	end := c.end.bytes
	if c.at.blocks < c.end.blocks {
		end = c.bag.blocks[c.at.blocks].at
	}
	data := c.bag.bytes[c.at.bytes:][:min(end-c.at.bytes, most)]
	c.at.bytes += len(data)
	return data
}

// block returns the one that comes next, or nil if none does.
func (c *cursor) block() *block {
	if c.at.blocks == c.end.blocks || c.bag.blocks[c.at.blocks].at > c.at.bytes {
		return nil
	}
	c.at.blocks++
	return &c.bag.blocks[c.at.blocks-1]
}
