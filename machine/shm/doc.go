// Package shm is the device between the processes of one Linux host.
//
// Each process has one queue, which all its peers write, in a file of memory with
// no name. On first use two processes pass each other that file and their pool's,
// over a socket that has no file either, once they have proved the job's secret
// and that one user runs both. So nothing is left behind however a job ends. The
// socket then carries wake-ups, and tells of the peer's death.
package shm
