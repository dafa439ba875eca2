// Package fabric holds what the ibverbs, ucx and ofi devices have in common:
// sleeping on a library's descriptor and lending memory to C. For the last two it
// also holds the device itself, around a [Library]. It works on Linux only.
package fabric
