package prefetch

import (
	"testing"
	"unsafe"
)

func TestAHintCoversTheLinesOfItsObject(t *testing.T) {
	page := make([]byte, 8192)
	page = page[-uintptr(unsafe.Pointer(&page[0]))%lineSize:]
	for _, c := range []struct{ from, to, lines int }{{0, 1, 1}, {0, 64, 1}, {0, 65, 2}, {63, 65, 2}, {60, 200, 4}, {0, 4096, maxLines}} {
		want := Hint(uintptr(unsafe.Pointer(&page[c.from]))) | Hint(c.lines)<<countShift
		if got := Slice(page[c.from:c.to]); got != want {
			t.Errorf("bytes %d to %d give %#x, want %#x", c.from, c.to, got, want)
		}
	}
	if got := Of[int](nil) | Slice(page[:0]) | String(""); got != 0 {
		t.Errorf("nothing gives %#x", got)
	}
}

func TestAListHoldsEachHintOnceAndSurvivesStaleOnes(t *testing.T) {
	const unmapped = Hint(8 | 3<<countShift)
	var l List
	l.Add(unmapped, 0, unmapped)
	if l.Fetch(); len(l) != 1 || l[0] != unmapped {
		t.Errorf("the list is %#x", l)
	}
}
