package rdma

import (
	"fmt"
	"slices"
	"testing"
)

func TestShare(t *testing.T) {
	const socket0, socket1, all = "0-15,32-47", "16-31,48-63", "0-63"
	two, four := []string{socket0, socket1}, []string{socket0, socket0, socket1, socket1}
	for name, tt := range map[string]struct {
		adapters, processes []string
		want                string
	}{
		"the nearest":              {two, []string{"20", "3,35"}, "[[1] [0]]"},
		"near before spread":       {two, []string{"0-3", "4-7", "8-11", "16-19"}, "[[0] [0] [0] [1]]"},
		"ranks dealt over sockets": {four, []string{socket0, socket1, socket0, socket1}, "[[0] [2] [1] [3]]"},
		"ranks in blocks":          {four, []string{"0-7", "8-15", "16-23", "24-31"}, "[[0] [1] [2] [3]]"},
		"unbound":                  {four, slices.Repeat([]string{all}, 5), "[[0] [1] [2] [3] [0]]"},
		"unbound, less one CPU":    {two, []string{"1-63", "1-63"}, "[[0] [1]]"},
		"Linux does not tell":      {[]string{"", ""}, []string{"0", "1", "2"}, "[[0] [1] [0]]"},
		"alone, it has all":        {four, []string{"17"}, "[[2 0 1 3]]"},
		"one for each socket":      {four, []string{socket1, socket0}, "[[2 3] [0 1]]"},
		"one adapter":              {[]string{socket1}, []string{"0", "16"}, "[[0] [0]]"},
	} {
		var got [][]int
		for self := range tt.processes {
			got = append(got, Share(tt.adapters, tt.processes, self))
		}
		if fmt.Sprint(got) != tt.want {
			t.Errorf("%s: got %v, want %s", name, got, tt.want)
		}
	}
	if got := Share(two, nil, 0); !slices.Equal(got, []int{0, 1}) {
		t.Errorf("a process that knows of no other got %v", got)
	}
}
