// charmvet is a module of its own, so that no application depends on golang.org/x/tools.
module github.com/charmgo-hpc/charmgo/charmvet

go 1.26.0

require golang.org/x/tools v0.53.0

require (
	golang.org/x/mod v0.43.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
)
