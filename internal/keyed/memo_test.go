package keyed

import (
	"errors"
	"runtime"
	"testing"
)

func TestAMemoSharesAValueWhileItIsHeld(t *testing.T) {
	var memo Memo[int, [64]int]
	var built int
	get := func(key int, err error) *[64]int {
		value, _ := memo.Get(key, func(int) (*[64]int, error) { built++; return new([64]int), err })
		return value
	}
	failed, held := get(1, errors.New("no")), get(1, nil)
	runtime.GC()
	if held == failed || get(1, nil) != held || get(2, nil) == held || built != 3 {
		t.Fatalf("built %d values, want one for the failure and one for each key", built)
	}
	runtime.GC()
	if get(1, nil); built != 4 {
		t.Error("the memo kept a value that nothing held")
	}
}
