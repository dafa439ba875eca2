// Package spin helps loops that watch memory which another core will write.
package spin
