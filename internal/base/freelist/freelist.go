// Package freelist keeps values for reuse on one goroutine. A sync.Pool would cost a
// message's path too much, and has no limit.
package freelist

// List is empty when zero. It does not clear what it keeps.
type List[T any] struct{ kept []*T }

// Take returns the value that was kept last, or nil.
func (l *List[T]) Take() *T {
	last := len(l.kept) - 1
	if last < 0 {
		return nil
	}
	v := l.kept[last]
	l.kept = l.kept[:last]
	return v
}

// TakeOrNew is Take that returns a zero value in place of nil.
func (l *List[T]) TakeOrNew() *T {
	if v := l.Take(); v != nil {
		return v
	}
	return new(T)
}

// Keep adds v and reports true, unless the list has limit values already.
func (l *List[T]) Keep(v *T, limit int) bool {
	if len(l.kept) >= limit {
		return false
	}
	l.kept = append(l.kept, v)
	return true
}
