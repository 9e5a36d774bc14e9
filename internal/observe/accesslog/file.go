package accesslog

import (
	"bytes"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// rotationTime is how long whoever has renamed the file gets to create the next.
const rotationTime = 20 * time.Millisecond

// file is a log file, or standard output.
type file struct {
	path     string // empty for standard output
	file     *os.File
	orphaned bool // the path names no file that can be opened
	torn     bool // the last write ended inside a line
}

func openFile(path string) (*file, error) {
	if path == "-" {
		// Go ends a program whose descriptor 1 is a broken pipe, but not for a copy of it.
		fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, os.NewSyscallError("fcntl", err)
		}
		return &file{file: os.NewFile(uintptr(fd), "standard output")}, nil
	}
	f := &file{path: path}
	return f, f.open(os.O_CREATE)
}

func (f *file) open(flags int) error {
	// O_NONBLOCK makes a named pipe without a reader an error instead of a wait.
	opened, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK|flags, 0o640)
	if err != nil {
		return err
	}
	f.close()
	f.file, f.orphaned = opened, false
	return nil
}

// follow opens the file that the path names now, if that is another one. It runs
// before every write, since a rotated file may be compressed and gone in a moment.
// It fails only if lines have nowhere to go.
func (f *file) follow() error {
	if f.path == "" {
		return nil
	}
	held, err := f.file.Stat()
	if err != nil {
		return err
	}
	if named, _ := os.Stat(f.path); os.SameFile(named, held) {
		return nil
	}
	// logrotate creates the next file itself, and sets aside one that it finds there.
	for end := time.Now().Add(rotationTime); !f.orphaned && time.Now().Before(end); time.Sleep(time.Millisecond) {
		if f.open(0) == nil {
			return nil
		}
	}
	err = f.open(os.O_CREATE)
	if f.orphaned = err != nil; f.orphaned && held.Sys().(*syscall.Stat_t).Nlink == 0 {
		return err
	}
	return nil
}

func (f *file) write(batch []byte, lines int) (int, error) {
	if err := f.follow(); err != nil {
		return 0, err
	}
	if f.torn {
		if _, err := f.file.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := f.file.Write(batch)
	if f.torn = n > 0 && batch[n-1] != '\n'; err != nil {
		lines = bytes.Count(batch[:n], []byte{'\n'})
	}
	return lines, err
}

func (f *file) close() {
	if f.file != nil {
		f.file.Close()
	}
}
