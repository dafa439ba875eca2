// These tests have a module of their own, so that no application depends on gonum or protobuf.
module github.com/charmgo-hpc/charmgo/internal/data/codec/survey

go 1.26.0

require (
	github.com/charmgo-hpc/charmgo v0.0.0
	gonum.org/v1/gonum v0.18.0
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/vmihailenco/msgpack/v5 v5.4.1 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	golang.org/x/tools v0.43.0 // indirect
)

replace github.com/charmgo-hpc/charmgo => ../../../..
