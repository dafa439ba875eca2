// charmvet is a module of its own, so that no application depends on golang.org/x/tools.
module github.com/charmgo-hpc/charmgo/charmvet

go 1.26.0

require golang.org/x/tools v0.53.0
