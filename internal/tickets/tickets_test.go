package tickets

import (
	"context"
	"encoding/hex"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

const secret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=" // 0123456789abcdef, twice

// Two routers rotate for ten days, with clocks five minutes apart and an outage of 20 hours.
func TestRoutersAgreeWhileTheyRotate(t *testing.T) {
	var stored []byte
	down := false
	share := func(_ context.Context, change func([]byte) []byte) ([]byte, error) {
		if down {
			return nil, errors.New("no API server")
		}
		stored = change(stored)
		return stored, nil
	}
	a, _ := New(Config{})
	b, _ := New(Config{})
	start := time.Now()
	testkit.Must(t, a.rotate(t.Context(), share, start))
	first := a.Ring()[0]
	var sealed [][32]byte // by a, at each step
	const step, skew = 2 * time.Minute, 5 * time.Minute
	for passed := time.Duration(0); passed < 240*time.Hour; passed += step {
		now := start.Add(passed)
		down = passed > 40*time.Hour && passed < 60*time.Hour
		if err := errors.Join(a.rotate(t.Context(), share, now), b.rotate(t.Context(), share, now.Add(skew))); (err != nil) != down {
			t.Fatal(err)
		}
		ofA, ofB := a.Ring().keys(now), b.Ring().keys(now.Add(skew))
		sealed = append(sealed, ofA[0])
		ago := func(d time.Duration) [32]byte { return sealed[max(0, len(sealed)-1-int(d/step))] }
		switch {
		case !slices.Contains(ofB, ofA[0]) || !slices.Contains(ofA, ofB[0]):
			t.Fatalf("after %s one cannot open the other's tickets", passed)
		case !slices.Contains(ofA, ago(24*time.Hour)):
			t.Fatalf("after %s a ticket of a day ago is refused", passed)
		case passed > 13*time.Hour && ofA[0] == ago(12*time.Hour+step):
			t.Fatalf("after %s a key has sealed for over 12 hours", passed)
		case passed > 37*time.Hour && slices.Contains(ofA, ago(36*time.Hour+step)):
			t.Fatalf("after %s a ticket of 36 hours ago is taken", passed)
		case passed > 61*time.Hour && reflect.DeepEqual(a.Ring()[0].Secret, first.Secret):
			t.Fatalf("after %s the first seed is not forgotten", passed)
		}
	}
}

func TestNonsenseInTheSharedPlaceIsReplaced(t *testing.T) {
	for _, stored := range []string{"", "[]", "{", `[{"secret":"c2hvcnQ="}]`, `[{"from":"2999-01-01T00:00:00Z","secret":"` + secret + `"}]`} {
		ring, err := agree(t.Context(), func(_ context.Context, change func([]byte) []byte) ([]byte, error) {
			return change([]byte(stored)), nil
		}, time.Now())
		if err != nil || len(ring) != 1 || time.Until(ring[0].From) > seedNotice {
			t.Errorf("%s gives %d seeds, %v", stored, len(ring), err)
		}
	}
}

// The key was computed with "openssl kdf".
func TestTheFirstReleasesSeedsGiveTheSameKey(t *testing.T) {
	ring, err := statedir.Load[Ring](statedir.At("testdata"), stateFile)
	testkit.Must(t, err)
	key := ring.keys(time.Unix(41000*43200, 0))[0]
	if got := hex.EncodeToString(key[:]); got != "8a7036a40db6ebb4a356b679416c343f60111dc761c346e339736b39efd998b5" {
		t.Error(got)
	}
}

func TestFiles(t *testing.T) {
	other := strings.Repeat("A", 64)
	want, _ := parseFile(secret)
	for _, text := range []string{secret + "\n", "\ufeff" + secret + "\r\n\r\n", "# pair one\n  " + secret + " \n", secret + "\n" + other, secret + "\r" + other} {
		if ring, err := parseFile(text); err != nil || ring.keys(time.Now())[0] != want.keys(time.Now())[0] {
			t.Errorf("%q seals with another key: %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"": "holds no secret", "c2hvcnQ=": "line 1 is not 32", secret + "\nhunter2!": "line 2", strings.Repeat(other+"\n", 9): "more than 8",
	} {
		_, err := New(Config{File: testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), text)})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v; want %q", text, err, want)
		}
	}
}

func FuzzSeeds(f *testing.F) {
	f.Add(secret)
	f.Add(`[{"from":"2026-01-01T00:00:00Z","secret":"` + secret + `"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		fromFile, _ := parseFile(text)
		for _, ring := range []Ring{fromFile, parseRing([]byte(text))} {
			if rotated, _ := ring.rotated(time.Now(), seedLife); !rotated.usable() || len(rotated.keys(time.Now())) == 0 {
				t.Error("no usable keys")
			}
		}
	})
}
