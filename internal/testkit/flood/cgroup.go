package flood

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Cgroup is a memory limit that the kernel enforces. Making one takes root.
type Cgroup struct {
	dir string
	// counters add up to its use.
	counters []string
}

// NewCgroup makes a cgroup with that limit, and no swap. Remove must follow.
func NewCgroup(limit int64) (*Cgroup, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	size := strconv.FormatInt(limit, 10)
	var parent string
	var settings [][2]string
	g := new(Cgroup)
	if v1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); v1 != nil {
		// Version 1 counts sockets apart from the rest, and only if they have a limit.
		parent = filepath.Join("/sys/fs/cgroup/memory", string(v1[1]))
		settings = [][2]string{{"memory.limit_in_bytes", size}, {"memory.swappiness", "0"}, {"memory.kmem.tcp.limit_in_bytes", size}}
		g.counters = []string{"memory.usage_in_bytes", "memory.kmem.tcp.usage_in_bytes"}
	} else {
		// In version 2, a cgroup that has processes can have no children with limits.
		_, path, _ := strings.Cut(strings.TrimSpace(string(own)), "::")
		parent = filepath.Join("/sys/fs/cgroup", filepath.Dir(path))
		settings = [][2]string{{"memory.max", size}, {"memory.swap.max", "0"}}
		g.counters = []string{"memory.current"}
	}
	if g.dir, err = os.MkdirTemp(parent, "zonerouter-flood"); err != nil {
		return nil, fmt.Errorf("making a memory cgroup, which takes root: %w", err)
	}
	for _, setting := range settings {
		if err := os.WriteFile(filepath.Join(g.dir, setting[0]), []byte(setting[1]), 0); err != nil {
			return nil, errors.Join(err, g.Remove())
		}
	}
	return g, os.Chmod(g.dir, 0o755) // The proxy reads its limit, perhaps as another user.
}

// Wrap returns the arguments for sh that run a command in the cgroup.
func (g *Cgroup) Wrap(command ...string) []string {
	return append([]string{"-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(g.dir, "cgroup.procs")}, command...)
}

// Usage returns the memory that the cgroup has now, its sockets included.
func (g *Cgroup) Usage() (total int64) {
	for _, counter := range g.counters {
		text, _ := os.ReadFile(filepath.Join(g.dir, counter)) // They exist as long as the cgroup does.
		n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		total += n
	}
	return total
}

// Remove removes the cgroup, whose processes must have ended.
func (g *Cgroup) Remove() error { return os.Remove(g.dir) }
