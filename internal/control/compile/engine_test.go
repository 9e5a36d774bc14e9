package compile

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
)

func TestEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		published := make(chan []table.Change)
		var applied []time.Duration
		e := NewEngine(Config{
			Sources: 2,
			Publish: func(changes []table.Change) { published <- changes },
			Applied: func(d time.Duration) { applied = append(applied, d) },
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go e.Run(ctx)
		wantPublished := func(want int) {
			t.Helper()
			synctest.Wait()
			got := 0
			select {
			case changes := <-published:
				got = len(changes)
			default:
			}
			if synctest.Wait(); got != want {
				t.Fatalf("%d changes were published, want %d", got, want)
			}
		}

		e.Apply(newRoute("a", "host: a.test"))
		e.Synced()
		wantPublished(0)
		e.Synced()
		synctest.Wait()
		select {
		case <-e.Ready():
			t.Fatal("ready before the table is served")
		default:
		}
		wantPublished(1)
		<-e.Ready()

		// The first event goes out at once, and those that arrive meanwhile together.
		e.Apply(newRoute("b", "host: b.test"))
		synctest.Wait()
		e.Apply(newRoute("c", "host: c.test"))
		time.Sleep(time.Second)
		e.Apply(newRoute("d", "host: d.test"))
		wantPublished(1)
		wantPublished(2)
		if len(applied) != 2 || applied[1] != time.Second || len(e.Verdicts()) != 4 {
			t.Errorf("applied after %v; verdicts %v", applied, e.Verdicts())
		}
	})
}
