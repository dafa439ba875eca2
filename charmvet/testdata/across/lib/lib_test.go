package lib

// With this file, go vet looks at the package twice: with its tests, and as an import.
