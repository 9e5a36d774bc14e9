package app

import (
	"flag"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/zonerouter/zonerouter/internal/gcpace"
)

// ownsMemoryLimit says that the runtime's memory limit is the router's to set.
var ownsMemoryLimit atomic.Bool

// OwnProcess changes what the whole process shares, for a program that is
// nothing but a router. It sends the output of klog and of package log to Log,
// and unless GOMEMLIMIT is set, it makes the garbage collector keep within the
// memory budget's limit. Unless GOGC is set, it also paces the collector.
//
// Go's runtime itself follows the CPU limit, and raises the descriptor limit.
func (c *Config) OwnProcess() {
	zap.RedirectStdLog(c.Log)
	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	_ = klogFlags.Set("v", strconv.Itoa(c.settings.Log.Verbosity)) // Any number will do.
	klog.SetLogger(zapr.NewLogger(c.Log.Named("client-go").WithOptions(
		zap.WrapCore(func(core zapcore.Core) zapcore.Core { return atLeastInfo{core} }))))

	if os.Getenv("GOGC") == "" {
		gcpace.Start()
	}
	ownsMemoryLimit.Store(os.Getenv("GOMEMLIMIT") == "")
}
