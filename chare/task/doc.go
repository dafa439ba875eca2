// Package task runs a loop on all the PEs of a job, with no chares.
//
// Register a function, and range over its Map:
//
//	var size = task.Register(func(c *chare.Ctx, path string) (int, error) {
//		data, err := os.ReadFile(path)
//		return len(data), err
//	})
//
//	func main() {
//		chare.Main(func(c *chare.Ctx) error {
//			for n, err := range size.Map(c, slices.Values(os.Args[1:])) {
//				if err != nil {
//					return err
//				}
//				fmt.Println(n)
//			}
//			return nil
//		})
//	}
//
// Each input is a task. Idle PEs take tasks, and short ones travel and run in
// groups, so there is no chunk size to choose. The same program runs on the cores
// of one process, and under charmrun on many hosts.
//
// # What a task sees
//
// A task may run in another process. Its input, its result and its error are
// copied as messages are, and [errors.Is] works on the copy. Give it all else
// that it needs in a [chare.Readonly], not in a variable that the body sets.
//
// The function runs threaded, so it may call chares and wait for them. Other
// tasks run meanwhile. It is not a chare itself: it cannot move, be destroyed,
// contribute to a reduction or open a channel. A panic in it ends the job.
//
// # Recursion
//
// The function may call Map. If that is its own Map, register it in an init
// function, since Go refuses a variable whose value depends on itself:
//
//	var walk *task.Func[Tree, int]
//
//	func init() { walk = task.Register(countLeaves) } // which calls walk.Map
package task
