package router_test

import (
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
