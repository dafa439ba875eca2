package tasks

import "github.com/charmgo-hpc/charmgo/internal/base/deque"

// task is one input of a call.
type task struct {
	index uint64
	input []byte
}

// queue is tasks in the order of their indices.
type queue struct{ deque.Deque[task] }

// merge adds tasks that are in order. It moves only those that come after the first of them.
func (q *queue) merge(tasks []task) {
	old := q.Len() - 1
	for range tasks {
		q.PushBack(task{})
	}
	for at, next := q.Len()-1, len(tasks)-1; next >= 0; at-- {
		if old >= 0 && q.Ref(old).index > tasks[next].index {
			*q.Ref(at) = q.At(old)
			old--
		} else {
			*q.Ref(at) = tasks[next]
			next--
		}
	}
}

// deal removes each stride-th of the last tasks, n in all, and returns them in order, in the memory of
// room. Neighbours often take equally long, so that splits a run of long tasks evenly. With a stride above
// 1 the very last stays, or one deal after another would move all of a short run.
func (q *queue) deal(room []task, n, stride int) []task {
	dealt := room[:0]
	first := q.Len() - min(stride, 2) - (n-1)*stride
	for at, next := first, first; at < q.Len(); at++ {
		if at == next && len(dealt) < n {
			dealt = append(dealt, q.At(at))
			next += stride
		} else {
			*q.Ref(at - len(dealt)) = q.At(at)
		}
	}
	for range n {
		q.PopBack()
	}
	return dealt
}
