package app

import (
	"flag"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/zonerouter/zonerouter/internal/gcpace"
	"github.com/zonerouter/zonerouter/internal/settings"
)

// OwnProcess changes what the whole process shares, for a program that is
// nothing but a router. It sends the output of klog and of package log to Log,
// and unless GOMEMLIMIT is set, it makes the garbage collector keep within the
// container's memory limit. Unless GOGC is set, it also paces the collector.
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
	if limit, err := memlimit.FromCgroup(); err == nil && os.Getenv("GOMEMLIMIT") == "" {
		// The container is also charged for socket buffers and the binary.
		debug.SetMemoryLimit(int64(limit / 100 * 85))
	}
}

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// connectionLimit returns how many clients may be connected at once. It always
// leaves descriptors for reaching pods and for answering probes.
func connectionLimit(wanted, descriptors int) int {
	if wanted == settings.Auto {
		return descriptors * 3 / 8 // Every client can have a connection to a pod before they get scarce.
	}
	return min(wanted, descriptors*7/8)
}

func (r *Router) logLimits(connections, descriptors int) {
	fields := []zap.Field{zap.Int("connections", connections), zap.Int("descriptors", descriptors), zap.Int("threads", runtime.GOMAXPROCS(0))}
	if memory := debug.SetMemoryLimit(-1); memory < math.MaxInt64 {
		fields = append(fields, zap.Int64("memoryMiB", memory>>20))
	}
	r.log.Info("limits", fields...)
}
