package job

import (
	"os"
	"os/signal"
	"syscall"
)

// dumpOnQuit makes SIGQUIT print what the PEs do, where Go's would print every
// goroutine and end the process. It is for Main: an embedded job leaves signals
// to the program around it.
func dumpOnQuit(app App) App {
	start := app.Start
	app.Start = func(j *Job) error {
		quit := make(chan os.Signal, 1)
		signal.Notify(quit, syscall.SIGQUIT)
		go func() {
			for range quit {
				j.print(j.Dump())
			}
		}()
		return start(j)
	}
	return app
}
