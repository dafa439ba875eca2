package fabric

import (
	"os"
	"testing"

	"go.uber.org/goleak"
)

func TestWatcherFiresOncePerArm(t *testing.T) {
	defer goleak.VerifyNone(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	calls := make(chan struct{}, 100)
	watcher, err := Watch(int(r.Fd()), func() bool {
		calls <- struct{}{}
		return false
	})
	if err != nil {
		t.Fatal(err)
	}
	// The byte is never read, so no new edge follows the first.
	if _, err := w.Write([]byte{1}); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		watcher.Arm()
		<-calls
	}
	watcher.Close()
	if len(calls) != 0 {
		t.Errorf("%d calls without an Arm", len(calls))
	}
}
