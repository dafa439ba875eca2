package report

// matrix counts messages by sender, a row each, and receiver.
type matrix struct {
	Side     int       `json:"side"`
	Group    int       `json:"group"` // PEs that share a row or a column
	Messages []float64 `json:"messages"`
	Bytes    []float64 `json:"bytes"`

	pes int
}

func newMatrix(pes int) matrix {
	group := (pes + maxMatrixSide - 1) / maxMatrixSide
	side := (pes + group - 1) / group
	return matrix{side, group, make([]float64, side*side), make([]float64, side*side), pes}
}

// add counts a message to a PE, or one to each for -1.
func (m *matrix) add(from, to, bytes int) {
	count := func(column, n int) {
		cell := from/m.Group*m.Side + column
		m.Messages[cell] += float64(n)
		m.Bytes[cell] += float64(n) * float64(bytes)
	}
	if to >= 0 {
		count(to/m.Group, 1)
		return
	}
	for column := range m.Side {
		count(column, min(m.Group, m.pes-column*m.Group))
	}
}
